// HotSpot's description of itself: the tables of fields, types and constants that libjvm.so exports
// for debuggers, and its -XX flags. All of it comes from the process, which is not trusted.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "elf/elf_image.h"
#include "unwind/remote.h"

struct vmstructs;

// Finds the address in the process of one of libjvm.so's exported variables.
struct vm_exports {
    bool (*find)(void *context, const char *name, uint64_t *address);
    void *context;
};

struct vm_field {
    const char *type; // as C++ spells it; "" when the table does not say
    bool is_static;
    uint64_t offset;  // within its object
    uint64_t address; // of a static field
};

struct vm_version {
    unsigned major;      // of the JDK: 8, 17, 25
    const char *release; // of the VM: "17.0.9+9", or "25.392-b08" in JDK 8
};

enum vm_flag_kind {
    VM_FLAG_BOOLEAN,
    VM_FLAG_INTEGER,
    VM_FLAG_REAL,
    VM_FLAG_TEXT
};

struct vm_flag {
    enum vm_flag_kind kind;
    int64_t integer; // also a boolean, and the bits of an unsigned value
    double real;
    char text[4096];
};

// `memory` must outlive the result. The error "starting" means that the JVM has not yet filled in
// its tables or read its options, so a later try may succeed; "unsupported" is final.
MUST_CHECK struct error *vmstructs_load(struct remote *memory, struct vm_exports exports,
                                        struct vmstructs **vm);

void vmstructs_free(struct vmstructs *vm);

// The field as `type` or one of its base classes declares it, or NULL.
const struct vm_field *vmstructs_field(const struct vmstructs *vm, const char *type,
                                       const char *name);

bool vmstructs_type_size(const struct vmstructs *vm, const char *type, uint64_t *size);
bool vmstructs_constant(const struct vmstructs *vm, const char *name, int64_t *value);
struct vm_version vmstructs_version(const struct vmstructs *vm);

// The value that a -XX flag has now. "ENOENT" when this JVM has no such flag.
MUST_CHECK struct error *vmstructs_flag(const struct vmstructs *vm, const char *name,
                                        struct vm_flag *flag);

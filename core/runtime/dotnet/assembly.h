// Reads the names in a .NET assembly, each only when it is asked for.
//
// Names are in the form in which the runtime prints them, which csharp_name_append takes. A row is
// the low 24 bits of a token. A function that returns false may have appended a part of its text.
#pragma once

#include "base/buffer.h"
#include "unwind/remote.h"

struct assembly;

// Takes over `fd`, also on failure. The file is a DLL, a composite ReadyToRun image, or a
// single-file program; in that, `offset` is that of any byte of the assembly.
MUST_CHECK struct error *assembly_open_file(int fd, uint64_t offset, struct assembly **opened);

enum assembly_layout {
    ASSEMBLY_FLAT,     // as in its file
    ASSEMBLY_MAPPED,   // with each section at its RVA
    ASSEMBLY_METADATA, // no PE image, but only what begins with "BSJB"
};

// `memory` must outlive the assembly. The assembly caches a few pages of it, so open the assembly
// again if those may have changed.
MUST_CHECK struct error *assembly_open_memory(struct remote *memory, uint64_t address,
                                              enum assembly_layout layout,
                                              struct assembly **opened);

// Takes NULL too.
void assembly_close(struct assembly *assembly);

// The simple name, such as "System.Linq". It is "" for a composite image.
const char *assembly_name(const struct assembly *assembly);

// "System.Collections.Generic.List`1+Enumerator", for a row of TypeDef. For an instance of a
// generic type, the caller goes on with its arguments: "[System.Int32,System.__Canon]".
bool assembly_append_type(struct assembly *assembly, uint32_t row, struct buffer *out);

// The TypeDef row of the type that has a row of MethodDef, or 0.
uint32_t assembly_method_owner(struct assembly *assembly, uint32_t row);

// Appends the name of the type that has this handle in the running process.
struct type_namer {
    bool (*append)(void *context, uint64_t handle, struct buffer *out);
    void *context;
};

// A signature in the runtime's memory, such as a dynamic method's. `assembly` may be NULL.
bool assembly_append_signature(struct assembly *assembly, struct remote *memory, uint64_t address,
                               uint64_t size, struct type_namer namer, struct buffer *out);

// "TryAdd" and "bool (!0,System.Func`1[int32])", for a row of MethodDef. As in the runtime's own
// names, the type arguments of a generic method are no part of its name.
bool assembly_append_method(struct assembly *assembly, uint32_t row, struct buffer *name,
                            struct buffer *signature);

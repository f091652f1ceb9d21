// The loaded tables, as their loader and the lookups share them.
#pragma once

#include "base/interner.h"
#include "base/vector.h"
#include "runtime/hotspot/vmstructs.h"

enum entry_kind {
    ENTRY_FIELD,
    ENTRY_TYPE,
    ENTRY_CONSTANT,
    ENTRY_FLAG
};

struct flag_type {
    const char *name;
    enum vm_flag_kind kind;
    unsigned size;
    bool is_signed;
};

struct entry {
    enum entry_kind kind;
    const char *name;
    const char *member; // of a field; otherwise ""
    union {
        struct vm_field field;
        struct {
            const char *base;
            uint64_t size;
        } type;
        int64_t constant;
        struct {
            const struct flag_type *type; // NULL when it is none that we know
            uint64_t address;
        } flag;
    };
};

struct vmstructs {
    struct remote *memory;
    struct interner names;
    VECTOR(struct entry) entries; // sorted
    struct vm_version version;
};

// Lookups need this after entries have been added.
void vmstructs_sort(struct vmstructs *vm);

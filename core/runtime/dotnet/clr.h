// What the readers of a .NET process share.
#pragma once

#include "base/buffer.h"
#include "base/interner.h"
#include "runtime/dotnet/layout.h"
#include "unwind/machine.h"
#include "unwind/reader.h"

// The file from which the runtime maps generated code, unless that feature is turned off.
#define CLR_CODE_FILE "/memfd:doublemapper"

// One of the ranges that the runtime has divided its code into.
struct clr_section {
    uint64_t start, end;
    uint64_t owner; // the record of the heap, or the Module of the image
    enum {
        CLR_HEAP,  // JIT code and blocks of stubs
        CLR_IMAGE, // a ReadyToRun image, from its first byte
        CLR_PRECODES,
        CLR_LOOSE_STUBS, // stands for the runtime's memory that is in no section
    } kind;
    bool is_collectible; // its code may be freed, and its addresses used again
};

struct clr {
    struct clr_layout layout;
    uint32_t pid;
    int root;             // the process's root folder, or -1
    uint64_t attached_on; // by the wall clock
    struct remote *live, *pages;
    bool wants_lines;

    VECTOR(struct clr_section) sections; // those found so far that are never freed, by address

    // The `struct clr_module`s that are open. Those of collectible code last for one batch.
    struct id_map lasting_modules, passing_modules;
    bool reads_collectible; // the code that is being named is collectible
    uint64_t descriptions;  // counts the pieces of code that have been named
    struct interner sought; // the names of assemblies that have been looked for
};

static inline struct reader clr_reader(const struct clr *clr) {
    return (struct reader){.memory = clr->pages};
}

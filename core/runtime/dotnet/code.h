// Finds the piece of generated code that holds an address.
#pragma once

#include "runtime/dotnet/clr.h"

// Searches only `clr->sections`, and so reads nothing from the process.
const struct clr_section *clr_recall_section(const struct clr *clr, uint64_t pc);

// False where the address is in none, and where the process cannot be read.
bool clr_find_section(struct clr *clr, uint64_t pc, struct clr_section *section);

struct clr_body {
    uint64_t start, end;
    uint64_t header;
    uint64_t method;    // its MethodDesc, or 0 for a block of stubs, which has no known end
    unsigned stub_kind; // the runtime's StubCodeBlockKind
};

bool clr_find_body(const struct clr *clr, const struct clr_section *heap, uint64_t pc,
                   struct clr_body *body);

// The IL offset from which the JIT compiled the instruction at `pc`.
bool clr_find_il(const struct clr *clr, const struct clr_body *body, uint64_t pc,
                 uint32_t *il_offset);

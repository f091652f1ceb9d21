// The calls that a compiler inlined into one piece of code, where an address is several frames.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/interner.h"
#include "base/vector.h"

#define INLINING_DEEPEST 1024

// Calls are numbered from 1, and 0 is the compiled function itself.
struct inlined_call {
    const char *name;
    uint32_t caller; // less than the call's own number
    uint32_t depth;  // 1 if its caller is 0
};

// Runs from the previous range's end, in bytes from the start of the code.
struct inlined_range {
    uint32_t end, call;
};

struct inlining {
    const struct inlined_call *calls;
    const struct inlined_range *ranges;
    uint32_t call_count, range_count;
};

// All zeros is an empty one. It does not own the names.
struct inlining_builder {
    VECTOR(struct inlined_call) calls;
    VECTOR(struct inlined_range) ranges;
    struct inlining built;
};

// These add nothing, and return false, if that would break the rules above.
bool inlining_add_call(struct inlining_builder *builder, uint64_t caller, const char *name);
bool inlining_add_range(struct inlining_builder *builder, uint64_t end, uint64_t call);

// Empties the builder. The result lasts until it is used again, and is NULL if nothing is inlined.
const struct inlining *inlining_finish(struct inlining_builder *builder);
void inlining_builder_free(struct inlining_builder *builder);

// The innermost call at an offset, and the call around a call. NULL is the function itself.
const struct inlined_call *inlining_find(const struct inlining *inlining, uint64_t offset);
const struct inlined_call *inlining_caller(const struct inlining *inlining,
                                           const struct inlined_call *call);

// As two fields of symbols.tsv: "CALLER:NAME;…" and "END:CALL;…".
void inlining_append_fields(struct buffer *row, const struct inlining *inlining);

// Takes the fields unescaped, or NULL, and cuts them up. False if they are malformed.
bool inlining_parse(struct inlining_builder *builder, char *calls, char *ranges);

// Stands in a list for inlined functions that may be there, but whose names are not known.
#define INLINED_UNLISTED "[unlisted]"

// Makes "NAME;…" for a symbol's `includes`, with each name once. All zeros is an empty one.
struct inlined_list {
    struct interner names;
    bool has_unlisted;
    struct buffer text;
};

// Names past a limit become INLINED_UNLISTED.
void inlined_list_add(struct inlined_list *list, const char *name);
void inlined_list_add_all(struct inlined_list *list, const char *other_list);

// The result lasts as long as the list.
const char *inlined_list_finish(struct inlined_list *list);
void inlined_list_free(struct inlined_list *list);

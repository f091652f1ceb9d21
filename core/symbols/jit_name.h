// Turns what a runtime calls a piece of generated code into what reports show.
#pragma once

#include "base/buffer.h"
#include "symbols/symbol.h"

// Ends a name whose source cut it short.
#define JIT_NAME_CUT_MARK "..."

struct jit_name;

struct jit_name_hints {
    bool is_cut; // the end of the text is missing
    bool is_own; // the file is known to be from the runtime whose parser this is
};

// How the writer of a perf map or a jitdump spells. With all zeros, names pass through unchanged.
struct jit_dialect {
    // What it leaves in `parsed` means nothing if it returns false.
    bool (*parse)(struct jit_name *parsed, const char *text, struct jit_name_hints hints);
    // The size of the first record in a line of a perf map, if the writer cut it short, newline and
    // all; or else 0. The line may still grow, unless `is_last`.
    size_t (*measure_cut_record)(const char *line, size_t size, bool is_last);
    bool is_own; // as in the hints
};

// Start one as {.dialect = dialect}. It can be used again and again.
struct jit_name {
    struct jit_dialect dialect;
    struct buffer name, module, tier, file;
    uint32_t line;
    enum symbol_kind kind;
};

// Sets the name, module, tier, file, line and kind of `symbol`; the strings last until `parsed` is
// used again. A spelling that is not known passes through unchanged.
void jit_name_parse(struct jit_name *parsed, const char *text, bool is_cut, struct symbol *symbol);
void jit_name_free(struct jit_name *parsed);

// For a dialect: to start afresh, and for code that is no function.
void jit_name_clear(struct jit_name *parsed);
void jit_name_set_stub(struct jit_name *parsed, const char *text, size_t size);

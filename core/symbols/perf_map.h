// Reads a perf map, lines of "ADDRESS SIZE NAME", in pieces of any size as its runtime writes it.
#pragma once

#include <stddef.h>

#include "symbols/jit_name.h"
#include "symbols/symbol.h"

// Start one as {.name.dialect = dialect}.
struct perf_map_parser {
    uint64_t records, bad_lines; // so far; a blank line is neither

    struct buffer line;
    bool line_is_cut;
    struct jit_name name;
};

// `defaults` gives each symbol's pid, since, settled and until. An unfinished last line is held
// back until the rest of it arrives.
void perf_map_feed(struct perf_map_parser *parser, const char *bytes, size_t size,
                   const struct symbol *defaults, struct symbol_sink sink);

// Takes a last line that has no newline as whole. Only for a file that nothing writes any more.
void perf_map_finish(struct perf_map_parser *parser, const struct symbol *defaults,
                     struct symbol_sink sink);

void perf_map_parser_free(struct perf_map_parser *parser);

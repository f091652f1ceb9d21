// Reads a jitdump, jit-PID.dump, as its runtime writes it. Machine code is skipped, never stored.
#pragma once

#include "base/error.h"
#include "base/id_map.h"
#include "symbols/jit_name.h"

// Start one as {.name.dialect = dialect}.
struct jitdump_reader {
    int64_t clock_offset; // how far the writer's time namespace is ahead
    uint64_t not_before;  // no true stamp is earlier: the writer's start

    uint64_t loads, moves, bad_records; // so far
    bool is_untimed;                    // the stamps are of another clock, and are ignored
    bool has_ended;                     // closed by its writer, or too damaged to go on

    uint64_t first, next; // offsets of records; 0 until the header is read
    struct buffer window;
    uint64_t window_offset;
    struct id_map load_offsets; // by code index; filled only once code moves
    uint64_t indexed_until;
    struct jit_name name;
};

// Reads on for a few megabytes, and sets `*more` if it stopped for that reason alone. `defaults`
// gives each symbol's pid and until, and its since and settled where the stamps are of no use.
MUST_CHECK struct error *jitdump_read(struct jitdump_reader *reader, int fd,
                                      const struct symbol *defaults, struct symbol_sink sink,
                                      bool *more);

void jitdump_reader_free(struct jitdump_reader *reader);

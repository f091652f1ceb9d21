// Follows a runtime's growing symbol file, and turns it into rows of a capture's log of names.
#pragma once

#include "symbols/jitdump.h"
#include "symbols/perf_map.h"
#include "symbols/tsv.h"

struct feed_counts {
    uint64_t bytes, records, unreadable;
    bool is_untimed;
};

struct feed;

// A kind of symbol file. The functions work on `feed->parser`, which starts as all zeros.
struct feed_format {
    const char *name;
    size_t parser_size;
    // One of these two: it takes the file in pieces, or it reads for itself as `feed_read` does.
    void (*take)(struct feed *feed, const char *bytes, size_t size);
    struct error *(*read)(struct feed *feed, int source, bool *more);
    void (*finish)(struct feed *feed); // may be NULL
    struct feed_counts (*count)(const struct feed *feed);
    void (*release)(struct feed *feed);
};

extern const struct feed_format PERF_MAP_FORMAT, JITDUMP_FORMAT;

struct feed_settings {
    const struct feed_format *format;
    struct jit_dialect dialect;
    uint32_t pid;
    bool hides_inlined; // its methods may hold inlined code that it does not place
    // For a jitdump: see its reader.
    int64_t clock_offset;
    uint64_t not_before;
};

// All zeros is a closed one.
struct feed {
    struct feed_settings settings;
    struct tsv_writer log;
    struct symbol defaults;
    void *parser;
    uint64_t offset; // of the next piece
};

// Duplicates `log`.
MUST_CHECK struct error *feed_open(struct feed *feed, const struct feed_settings *settings,
                                   int log);
void feed_close(struct feed *feed);

// Reads on for a few megabytes, and sets `*more` if that may not be all. Code with no time stamp
// of its own arrived between `since` and `settled`.
MUST_CHECK struct error *feed_read(struct feed *feed, int source, uint64_t since, uint64_t settled,
                                   bool *more);

// For a source that nothing writes any more.
MUST_CHECK struct error *feed_finish(struct feed *feed);

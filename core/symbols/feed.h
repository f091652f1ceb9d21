// Follows a runtime's growing symbol file, and turns it into rows of a capture's log of names.
#pragma once

#include "runtime/hotspot/agent_stream.h"
#include "symbols/jitdump.h"
#include "symbols/perf_map.h"
#include "symbols/tsv.h"

enum feed_format {
    FEED_PERF_MAP,
    FEED_AGENT_STREAM,
    FEED_JITDUMP,
};

struct feed_settings {
    enum feed_format format;
    uint32_t pid;
    bool is_hotspot;
    bool hides_inlined; // its methods may hold inlined code that it does not place
    // For a jitdump: see its reader.
    int64_t clock_offset;
    uint64_t not_before;
};

// All zeros is a closed one.
struct feed {
    bool is_open;
    enum feed_format format;
    struct tsv_writer log;
    struct symbol defaults;
    // Only the format's own parser is used.
    struct perf_map_parser perf_map;
    struct agent_stream_parser agent;
    struct jitdump_reader jitdump;
    uint64_t offset; // for the two that are given pieces
};

struct feed_counts {
    uint64_t bytes, records, unreadable;
    bool is_untimed;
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

struct feed_counts feed_counts(const struct feed *feed);

// Reads what jitprof's HotSpot agent writes (see core/runtime/hotspot/agent/stream.h), in pieces of
// any size.
#pragma once

#include "base/id_map.h"
#include "base/interner.h"
#include "symbols/feed.h"
#include "symbols/inlining.h"

// All zeros is a parser at the start of a stream.
struct agent_stream_parser {
    bool old_code_is_sparse;       // set it if replayed code is described only at its safepoints
    uint64_t records, bad_records; // so far

    bool has_header, is_lost;
    uint64_t clock_offset;
    struct buffer pending, text;
    struct interner names;
    struct id_map name_of_method; // its number in `names`, plus 1
    struct id_map code_at;        // a hash of its method, and its size
    struct inlining_builder inlining;
};

// An unfinished record is held back until the rest of it arrives.
void agent_stream_feed(struct agent_stream_parser *parser, const char *bytes, size_t size,
                       uint32_t pid, struct symbol_sink sink);

void agent_stream_parser_free(struct agent_stream_parser *parser);

extern const struct feed_format AGENT_STREAM_FORMAT;

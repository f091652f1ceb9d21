#include "symbols/feed.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    PIECE_SIZE = 64 * 1024,
    PIECES_PER_CALL = 64
};

struct error *feed_open(struct feed *feed, const struct feed_settings *settings, int log) {
    *feed = (struct feed){
        .format = settings->format,
        .log = {.fd = fcntl(log, F_DUPFD_CLOEXEC, 0)},
        .defaults = {.pid = settings->pid,
                     .until = SYMBOL_FOREVER,
                     .includes = settings->hides_inlined ? INLINED_UNLISTED : NULL},
        .agent = {.old_code_is_sparse = settings->hides_inlined},
        .perf_map = {.only_java_methods_are_functions = settings->is_hotspot},
        .jitdump = {.only_java_methods_are_functions = settings->is_hotspot,
                    .clock_offset = settings->clock_offset,
                    .not_before = settings->not_before},
    };
    feed->is_open = feed->log.fd >= 0;
    return feed->is_open ? NULL : error_errno("cannot hold the log of names");
}

void feed_close(struct feed *feed) {
    if (feed->is_open)
        close(feed->log.fd);
    feed->is_open = false;
    tsv_writer_free(&feed->log);
    perf_map_parser_free(&feed->perf_map);
    agent_stream_parser_free(&feed->agent);
    jitdump_reader_free(&feed->jitdump);
}

static struct error *read_pieces(struct feed *feed, int source, bool *more) {
    struct symbol_sink sink = tsv_writer_sink(&feed->log);
    char piece[PIECE_SIZE];
    *more = true;
    for (int count = 0; *more && count < PIECES_PER_CALL; count++) {
        ssize_t size = pread(source, piece, sizeof piece, (off_t)feed->offset);
        if (size < 0)
            return error_errno("cannot read the symbol file");
        feed->offset += (uint64_t)size;
        if (feed->format == FEED_PERF_MAP)
            perf_map_feed(&feed->perf_map, piece, (size_t)size, &feed->defaults, sink);
        else
            agent_stream_feed(&feed->agent, piece, (size_t)size, feed->defaults.pid, sink);
        *more = size > 0;
    }
    return NULL;
}

struct error *feed_read(struct feed *feed, int source, uint64_t since, uint64_t settled,
                        bool *more) {
    feed->defaults.since = since;
    feed->defaults.settled = settled;
    if (feed->format == FEED_JITDUMP)
        TRY(jitdump_read(&feed->jitdump, source, &feed->defaults, tsv_writer_sink(&feed->log),
                         more));
    else
        TRY(read_pieces(feed, source, more));
    return tsv_writer_flush(&feed->log);
}

// In the other formats an unfinished record is of no use.
struct error *feed_finish(struct feed *feed) {
    if (feed->format == FEED_PERF_MAP)
        perf_map_finish(&feed->perf_map, &feed->defaults, tsv_writer_sink(&feed->log));
    return tsv_writer_flush(&feed->log);
}

struct feed_counts feed_counts(const struct feed *feed) {
    const struct jitdump_reader *dump = &feed->jitdump;
    switch (feed->format) {
    case FEED_PERF_MAP:
        return (struct feed_counts){feed->offset, feed->perf_map.records, feed->perf_map.bad_lines,
                                    false};
    case FEED_AGENT_STREAM:
        return (struct feed_counts){feed->offset, feed->agent.records, feed->agent.bad_records,
                                    false};
    default:
        return (struct feed_counts){dump->next, dump->loads + dump->moves, dump->bad_records,
                                    dump->is_untimed};
    }
}

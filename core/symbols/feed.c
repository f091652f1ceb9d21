#include "symbols/feed.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "symbols/inlining.h"

enum {
    PIECE_SIZE = 64 * 1024,
    PIECES_PER_CALL = 64
};

struct error *feed_open(struct feed *feed, const struct feed_settings *settings, int log) {
    *feed = (struct feed){
        .settings = *settings,
        .log = {.fd = fcntl(log, F_DUPFD_CLOEXEC, 0)},
        .defaults = {.pid = settings->pid,
                     .until = SYMBOL_FOREVER,
                     .includes = settings->hides_inlined ? INLINED_UNLISTED : NULL},
    };
    if (feed->log.fd < 0)
        return error_errno("cannot hold the log of names");
    feed->parser = xcalloc(1, settings->format->parser_size);
    return NULL;
}

void feed_close(struct feed *feed) {
    if (!feed->parser)
        return;
    close(feed->log.fd);
    tsv_writer_free(&feed->log);
    feed->settings.format->release(feed);
    free(feed->parser);
    feed->parser = NULL;
}

static struct error *read_pieces(struct feed *feed, int source, bool *more) {
    char piece[PIECE_SIZE];
    *more = true;
    for (int count = 0; *more && count < PIECES_PER_CALL; count++) {
        ssize_t size = pread(source, piece, sizeof piece, (off_t)feed->offset);
        if (size < 0)
            return error_errno("cannot read the symbol file");
        feed->offset += (uint64_t)size;
        feed->settings.format->take(feed, piece, (size_t)size);
        *more = size > 0;
    }
    return NULL;
}

struct error *feed_read(struct feed *feed, int source, uint64_t since, uint64_t settled,
                        bool *more) {
    const struct feed_format *format = feed->settings.format;
    feed->defaults.since = since;
    feed->defaults.settled = settled;
    TRY(format->read ? format->read(feed, source, more) : read_pieces(feed, source, more));
    return tsv_writer_flush(&feed->log);
}

struct error *feed_finish(struct feed *feed) {
    if (feed->settings.format->finish)
        feed->settings.format->finish(feed);
    return tsv_writer_flush(&feed->log);
}

static void take_map(struct feed *feed, const char *bytes, size_t size) {
    struct perf_map_parser *parser = feed->parser;
    parser->name.dialect = feed->settings.dialect;
    perf_map_feed(parser, bytes, size, &feed->defaults, tsv_writer_sink(&feed->log));
}

static void finish_map(struct feed *feed) {
    perf_map_finish(feed->parser, &feed->defaults, tsv_writer_sink(&feed->log));
}

static struct feed_counts count_map(const struct feed *feed) {
    const struct perf_map_parser *parser = feed->parser;
    return (struct feed_counts){feed->offset, parser->records, parser->bad_lines, false};
}

static void release_map(struct feed *feed) {
    perf_map_parser_free(feed->parser);
}

const struct feed_format PERF_MAP_FORMAT = {
    "perf-map", sizeof(struct perf_map_parser), take_map, NULL, finish_map, count_map, release_map};

static struct error *read_dump(struct feed *feed, int source, bool *more) {
    struct jitdump_reader *reader = feed->parser;
    reader->name.dialect = feed->settings.dialect;
    reader->clock_offset = feed->settings.clock_offset;
    reader->not_before = feed->settings.not_before;
    return jitdump_read(reader, source, &feed->defaults, tsv_writer_sink(&feed->log), more);
}

static struct feed_counts count_dump(const struct feed *feed) {
    const struct jitdump_reader *reader = feed->parser;
    return (struct feed_counts){reader->next, reader->loads + reader->moves, reader->bad_records,
                                reader->is_untimed};
}

static void release_dump(struct feed *feed) {
    jitdump_reader_free(feed->parser);
}

const struct feed_format JITDUMP_FORMAT = {
    "jitdump", sizeof(struct jitdump_reader), NULL, read_dump, NULL, count_dump, release_dump};

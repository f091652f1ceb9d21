#include "perf/journal.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/memory.h"
#include "perf/reader.h"

// Every perf since 4.1 knows an attribute of this size.
enum {
    ATTR_SIZE = PERF_ATTR_SIZE_VER5,
    APPENDED_AT_ONCE = 256 * 1024
};

struct error *journal_start(struct journal *journal, int fd, const struct perf_event_attr *event) {
    const struct perf_event_attr attr = {
        // perf refuses a tracepoint that comes without the kernel's description of it.
        .type = event->type == PERF_TYPE_TRACEPOINT ? PERF_TYPE_RAW : event->type,
        .size = ATTR_SIZE,
        // Waits are filed as perf files its own off-CPU samples, lest they pass for a count.
        .config = event->context_switch ? PERF_COUNT_SW_BPF_OUTPUT : event->config,
        .context_switch = event->context_switch,
        .sample_freq = event->sample_freq,
        .freq = event->freq,
        .sample_type = RECORD_JOURNAL_FIELDS,
        .exclude_kernel = event->exclude_kernel,
        .exclude_hv = event->exclude_kernel,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = event->clockid,
    };
    const struct perf_file_section no_ids = {0};
    const uint64_t attr_size = ATTR_SIZE + sizeof no_ids;
    *journal = (struct journal){
        .fd = fd,
        .header = {.magic = PERF_FILE_MAGIC,
                   .size = sizeof journal->header,
                   .attr_size = attr_size,
                   .attrs = {sizeof journal->header, attr_size},
                   .data = {sizeof journal->header + attr_size, 0}},
    };
    buffer_append(&journal->unwritten, &journal->header, sizeof journal->header);
    buffer_append(&journal->unwritten, &attr, ATTR_SIZE);
    buffer_append(&journal->unwritten, &no_ids, sizeof no_ids);
    TRY(error_context(io_flush(fd, &journal->unwritten), "perf.data"));
    // perf refuses a file with no records.
    journal_add(journal, &(struct record){.type = RECORD_FINISHED_ROUND});
    return journal_flush(journal);
}

void journal_free(struct journal *journal) {
    buffer_free(&journal->unwritten);
}

void journal_add(struct journal *journal, const struct record *record) {
    record_encode(record, &journal->unwritten);
}

struct error *journal_flush(struct journal *journal) {
    if (!journal->unwritten.size)
        return NULL;
    // Lets perf release what it has queued for sorting.
    journal_add(journal, &(struct record){.type = RECORD_FINISHED_ROUND});
    size_t size = journal->unwritten.size;
    TRY(error_context(io_flush(journal->fd, &journal->unwritten), "perf.data"));
    journal->header.data.size += size;
    if (pwrite(journal->fd, &journal->header, sizeof journal->header, 0) < 0)
        return error_errno("perf.data: cannot write");
    return NULL;
}

struct appending {
    struct journal journal;
    const struct perf_contents *source;
    uint64_t cutoff;
    struct error *failure;
};

static void append_record(void *context, const struct record *record) {
    struct appending *appending = context;
    struct journal *journal = &appending->journal;
    if (!journal->header.size && !appending->failure)
        appending->failure =
            journal_start(journal, journal->fd, &appending->source->events.items[0].attr);
    bool describes_tasks = record->type == PERF_RECORD_MMAP2 || record->type == PERF_RECORD_COMM ||
                           record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT ||
                           record->type == PERF_RECORD_KSYMBOL;
    if (appending->failure || (!describes_tasks && record->time < appending->cutoff))
        return;
    struct record kept = *record;
    if (record->type == PERF_RECORD_SAMPLE &&
        journal_holds_waits(&appending->source->events.items[0].attr) &&
        record->sample.period > record->time - appending->cutoff)
        kept.sample.period = record->time - appending->cutoff;
    journal_add(journal, &kept);
    if (journal->unwritten.size >= APPENDED_AT_ONCE)
        appending->failure = journal_flush(journal);
}

struct error *journal_append(int to, int from, uint64_t cutoff) {
    SCOPED(perf_contents_free) struct perf_contents source = {0};
    struct appending appending = {.journal = {.fd = to}, .source = &source, .cutoff = cutoff};
    struct perf_file_header *header = &appending.journal.header;
    if (pread(to, header, sizeof *header, 0) < 0 ||
        lseek(to, (off_t)(header->data.offset + header->data.size), SEEK_SET) < 0)
        return error_errno("cannot append to the journal");
    struct error *error =
        perf_read(from, false, &source, (struct record_sink){append_record, &appending});
    if (!appending.failure)
        appending.failure = journal_flush(&appending.journal);
    journal_free(&appending.journal);
    if (appending.failure)
        error_free(error);
    return appending.failure ? appending.failure : error;
}

static bool read_record_header(int fd, uint64_t offset, struct perf_event_header *record) {
    return pread(fd, record, sizeof *record, (off_t)offset) == sizeof *record &&
           record->size >= sizeof *record;
}

// Each flush ends with a FINISHED_ROUND, which is nothing but a header.
static uint64_t end_of_whole_flushes(int fd, uint64_t start, uint64_t end) {
    struct perf_event_header record;
    if (read_record_header(fd, end - sizeof record, &record) &&
        record.type == RECORD_FINISHED_ROUND)
        return end;
    uint64_t whole = start;
    for (uint64_t at = start; at < end && read_record_header(fd, at, &record); at += record.size)
        if (record.type == RECORD_FINISHED_ROUND)
            whole = at + sizeof record;
    return whole;
}

struct error *journal_trim(int fd) {
    struct perf_file_header header;
    struct stat file;
    if (pread(fd, &header, sizeof header, 0) != sizeof header || fstat(fd, &file) < 0 ||
        memcmp(header.magic, PERF_FILE_MAGIC, sizeof header.magic) != 0)
        return error_new("malformed", "perf.data has no header");
    uint64_t end = header.data.offset + header.data.size;
    if (end < header.data.offset)
        return NULL;
    end = end_of_whole_flushes(fd, header.data.offset, end);
    if (end - header.data.offset != header.data.size) {
        header.data.size = end - header.data.offset;
        if (pwrite(fd, &header, sizeof header, 0) < 0)
            return error_errno("perf.data: cannot write");
    }
    if (end < (uint64_t)file.st_size && ftruncate(fd, (off_t)end) < 0)
        return error_errno("cannot shorten perf.data");
    return NULL;
}

// Writes perf.data so that it is valid after every flush, whenever the writer dies.
#pragma once

#include "base/error.h"
#include "perf/file_format.h"
#include "perf/record.h"

struct journal {
    int fd; // not owned
    struct perf_file_header header;
    struct buffer unwritten;
};

// Whether each sample of this event is a wait, which ended at its time and lasted for its period.
static inline bool journal_holds_waits(const struct perf_event_attr *attr) {
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_BPF_OUTPUT &&
           attr->context_switch;
}

// `event` is the attribute that samples are taken with.
MUST_CHECK struct error *journal_start(struct journal *journal, int fd,
                                       const struct perf_event_attr *event);
void journal_free(struct journal *journal);

// Records must come in order of time.
void journal_add(struct journal *journal, const struct record *record);
MUST_CHECK struct error *journal_flush(struct journal *journal);

// Appends the records of the journal `from` to the journal `to`, which may be an empty file.
// Samples and losses before the time `cutoff` are left out, and waits are clipped to it.
MUST_CHECK struct error *journal_append(int to, int from, uint64_t cutoff);

// Cuts off what a writer that died had not yet entered in the header. If the machine died
// too, the header may be ahead of the records, and is set back to the last flush that is whole.
MUST_CHECK struct error *journal_trim(int fd);

// The files that the capture thread appends to for one stretch of time. Together they can be read
// without those of any other segment.
#pragma once

#include "perf/journal.h"
#include "perf/tasks.h"
#include "symbols/tsv.h"

struct segment_files {
    int journal;
    int names;     // already has its header
    int usage;     // rows of the CPU counters
    int processes; // a row for each process that was sampled
    int reserve;   // emptied to free space for the last samples when the disk is full
};

#define NO_SEGMENT_FILES ((struct segment_files){-1, -1, -1, -1, -1})

struct segment {
    bool is_open; // otherwise what is added is dropped
    struct segment_files files;
    struct journal journal;
    struct tsv_writer names;
    struct buffer usage, processes;
    bool disk_is_full;
};

struct segment_files segment_files_duplicate(const struct segment_files *files);
void segment_files_close(struct segment_files *files);

// Takes over the files, also on failure.
MUST_CHECK struct error *segment_open(struct segment *segment, struct segment_files files,
                                      const struct perf_event_attr *event);
MUST_CHECK struct error *segment_flush(struct segment *segment);
void segment_close(struct segment *segment);

// Adds the process's row, unless the segment has it with the same runtimes.
void segment_list_process(struct segment *segment, struct process *process, const char *name);

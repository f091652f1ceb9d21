// Keeps uprobes in the allocator of each sampled process whose runtime has one. A process that hits
// them too often is probed only part of the time. This also reads each runtime's own count of
// allocated bytes, against which the samples are checked.
#pragma once

#include "capture/walker.h"
#include "source/probes.h"

// The totals of one part of a recording. See recorder.h.
struct allocation_totals {
    uint64_t counted;                // bytes, by the runtimes' own count as it was last read
    uint64_t sampled;                // bytes, up to those readings
    uint64_t hits;                   // of the probes
    uint64_t pauses;                 // times that probes were removed to keep within the budget
    uint64_t highest_rate;           // of hits for each second of CPU time, before a pause
    double weights, squared_weights; // of all samples
    unsigned processes;              // that have had probes, in any part
};

struct allocations {
    struct probes *probes; // NULL unless allocations are sampled
    struct walker *walker;
    struct tasks *tasks;
    uint64_t most_hits;   // for each second of a process's CPU time; 0 for any number
    struct id_map probed; // by pid
    uint64_t next_count;
    struct allocation_totals totals;
    struct runtime_problem problem; // the first reason why a process has no probes
};

// Gives new processes their probes, and keeps the others' within the budget. Call it often.
void allocations_tend(struct allocations *allocations);

void allocations_begin_part(struct allocations *allocations);
void allocations_read_counts(struct allocations *allocations);
void allocations_add_sample(struct allocations *allocations, const struct record *sample);

// Takes all probes out. `problem` stays.
void allocations_stop(struct allocations *allocations);

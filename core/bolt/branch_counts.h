// What a CPU's branch records say of one file, by offset in it. Offset 0 stands for other code.
#pragma once

#include "base/error.h"
#include "perf/tasks.h"

// All zeros is an empty one. Keys are `id_pair`s of offsets.
struct branch_counts {
    struct id_map taken; // from a branch to its target
    struct id_map runs;  // from a target straight on to the next branch that was taken
    uint64_t samples;    // in the file, that came with records
};

// `process` has no mappings but those of the file.
void branch_counts_add(struct branch_counts *counts, const struct process *process,
                       const struct sample_record *sample);

// Adds what a perf.data file has of the file that it calls `path`.
MUST_CHECK struct error *branch_counts_replay(struct branch_counts *counts, int fd,
                                              const char *path);

void branch_counts_free(struct branch_counts *counts);

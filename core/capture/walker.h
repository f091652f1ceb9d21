// Finds the callers in each sample, while its process is still there to be read. It attaches the
// runtimes that the process has mapped.
#pragma once

#include "capture/chain.h"
#include "linux/proc_scan.h"

struct walk_rules {
    // For each of RUNTIMES, its mode; or NULL to leave its processes to the native unwinder.
    const char *modes[MOST_RUNTIMES];
    bool copies_stacks; // instead of having the kernel follow frame pointers
    bool wants_lines, stop_at_jit, omits_kernel_frames;
};

// Why a runtime could not be read in a process.
struct runtime_problem {
    uint32_t pid;
    struct error *error;
};

#define MOST_WALKERS (MOST_TWINS + 1)

struct walked {
    struct sampled_stack stack;
    bool used_copy, wanted_more; // of the stack
    size_t bytes_used;
    uint64_t state_serial; // of the process's state, which owns the stack's labels
};

// The plan of the process whose blocked threads were last read.
struct sleepers_plan {
    uint64_t state_serial, batch;
    uint32_t instances; // a bit for each that has steps in it
    struct plan_builder builder;
};

struct walker {
    unsigned number;         // 0 on the capture thread; the others help it, as crew.h says
    struct process *process; // whose stack is being walked
    bool lacks_twin;         // of an image on that stack
    struct walk_rules rules; // the modes are copies
    runtime_set readable;    // those that have a mode, and can be attached
    size_t depth_limit;      // the kernel's, for frame pointers
    struct copier *copier;   // NULL where perf copies the stacks
    struct walk walk;
    struct sleepers_plan sleepers_plan;
    uint64_t batch;
    id_list batch_pids;                             // whose pages are cached
    struct runtime_problem problems[MOST_RUNTIMES]; // the first of each runtime
};

void walker_open(struct walker *walker, const struct walk_rules *rules);
void walker_close(struct walker *walker);

// Call it once all the samples that will be walked next have been taken.
void walker_begin_batch(struct walker *walker, const struct tasks *tasks);

// Loads a runtime's tables and symbols before sampling starts. Loading them later would delay the
// first samples, and code that the runtime unloads meanwhile could not be named.
void walker_prepare(struct walker *walker, struct process *process);

// After a new mapping: gives the copier the plans that need not wait for the first sample.
// The process may be NULL.
void walker_plan_early(struct walker *walker, struct process *process);

// Brings the process's state up to this batch. The first walker must have done so before a helper
// walks a sample of the process.
struct process_state *walker_visit(struct walker *walker, struct process *process);

// Walks one sample's stack. The frames are valid until the next call. A helper returns false if it
// lacks an image or a runtime that the first walker has. The first walker, which never fails, must
// then walk the sample.
bool walker_walk(struct walker *walker, struct process *process, const struct record *record,
                 struct walked *walked);

// Returns the copier's plan for a thread and sets its thread word, even if no copier is loaded. The
// first walker must have visited the process. The plan is valid until the next call.
const struct snapshot_plan *walker_plan_for(struct walker *walker, struct process *process,
                                            uint32_t tid, uint64_t *thread_word);

// For the first walker, after any walker's walk: tells the copier what later samples will need.
void walker_guide_copier(struct walker *walker, struct process *process,
                         const struct record *record, const struct walked *walked);

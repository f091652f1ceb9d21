// What a capture remembers about one process, until it execs or ends.
#pragma once

#include "perf/tasks.h"
#include "runtime/runtime.h"
#include "source/copier.h"

enum {
    MADE_UP_IS_STATED = 1 // in the current segment
};

struct process_state {
    uint64_t serial; // no other state of this capture has it

    // The process's memory. Its ELF files stand in once it is gone.
    struct remote memory;
    const struct process *process;
    struct remote_process live;
    struct remote_cache pages;
    uint64_t batch; // in which `pages` were read

    VECTOR(struct runtime_instance) instances;
    runtime_set settled; // attached, or known not to be understood
    runtime_set tried;   // in this batch

    // Each helper thread has its own state for the process, and uses only its memory and runtimes.
    struct process_state *twins[MOST_TWINS];
    uint64_t attached_at; // in a twin: when its newest instance was made

    // What has been sent to the BPF copier.
    struct copier *copier;  // NULL until it has a plan for the process
    uint64_t copied_thread; // one of the process's, as the copier names it
    struct plan_builder plan;
    struct plan_builder sent; // with any draft
    uint32_t planned;         // a bit for each instance whose plan is final
    uint32_t drafted;         // a bit for each instance whose steps the copier has
    uint64_t plan_batch;      // the batch in which the instances were last asked for plans
    struct id_map word_asked; // tid -> the batch of the last try, or UINT64_MAX once sent

    struct id_map made_up; // a frame's key -> its address, with MADE_UP_IS_STATED

    // What has been written to the current segment.
    struct id_map named; // the namer's
    bool is_listed;
    runtime_set listed_runtimes;
};

// Makes the state the first time.
struct process_state *process_state(struct process *process);
struct process_state *process_state_twin(struct process *process, unsigned number);
void process_state_free(void *untyped);

// Forgets what was written to the segment that has ended.
void process_state_begin_segment(struct process *process);

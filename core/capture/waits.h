// Follows each thread on and off the CPU. The kernel's switch records give the length of every
// interval. A sample at the switch gives its stack; for a long wait that has none, the stack is
// read from user space.
//
// To take fewer stacks, the sampling event is paused, and the copier also drops samples at random.
// Only pausing saves the full cost, because the kernel prepares a sample before it calls the
// copier. Pausing the switch records too would not make a switch free, since the kernel does some
// work for every open event, even a disabled one.
#pragma once

#include "capture/cpu_limits.h"
#include "capture/ledger.h"
#include "capture/thread_states.h"
#include "capture/walker.h"
#include "source/source.h"

#define WAITS_UNCOUNTED UINT64_MAX

// How often threads left the CPU for a counted interval, and how often the stack was copied.
struct switch_counts {
    uint64_t all, copied;
};

// Start one with the members up to `start`.
struct waits {
    const struct tasks *tasks;
    struct walker *walker;
    struct chain *chain;
    wait_sink *report;
    void *context;
    bool counts_all_time; // not only that of blocked threads
    bool marks_states;
    uint64_t start; // earlier time is not counted, and none with WAITS_UNCOUNTED

    struct switch_counts switches;
    struct cpu_limits limits;
    struct id_map threads;
    struct blocked_states states;
    uint64_t next_readings, next_payment;
};

void waits_free(struct waits *waits);

// Takes in the threads that are there already, and reads the stacks of those that are blocked.
void waits_begin(struct waits *waits);

// Takes a sample of a thread that is running or leaving the CPU.
void waits_add_sample(struct waits *waits, struct process *process, const struct record *sample,
                      const struct sampled_stack *stack);

// Both take any record. Call the first before the tracker sees the record, and the second after.
void waits_observe(struct waits *waits, const struct record *record);
void waits_welcome(struct waits *waits, const struct record *record);

// Call it after each drain, which has delivered all records up to `horizon`.
void waits_catch_up(struct waits *waits, uint64_t horizon);

// Reads the threads that were blocked at `end` and still lack a stack, and disables the source. All
// records up to `end` must have been drained; later ones are used up.
void waits_read_last(struct waits *waits, struct source *source, uint64_t end);

// Reports all time up to `time`. The rest of an open interval is reported later.
void waits_cut(struct waits *waits, uint64_t time);

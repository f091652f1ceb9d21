// Measures how long threads are blocked. A sample at each context switch gives the stack, and the
// kernel's switch records say whether the thread blocked, and when it ran again.
#pragma once

#include "capture/chain.h"
#include "capture/tracker.h"

// Takes one wait, as a sample that ends at its time and lasts for its period.
typedef void wait_sink(void *context, struct record *sample, const struct sampled_stack *stack);

// Start one with its first three members.
struct waits {
    const struct tasks *tasks;
    wait_sink *report;
    void *context;
    uint64_t start; // earlier time is not counted
    struct id_map threads;
};

void waits_free(struct waits *waits);

// Opens a wait for each thread that is blocked already.
void waits_find_blocked(struct waits *waits);

// Keeps the stack of a thread that is leaving the CPU.
void waits_keep_stack(struct waits *waits, struct process *process, uint32_t tid,
                      const struct sampled_stack *stack);

// Takes a switch or EXIT record of any thread.
void waits_observe(struct waits *waits, const struct record *record);

// Reports each open wait up to `time`. The rest of it is reported later.
void waits_cut(struct waits *waits, uint64_t time);

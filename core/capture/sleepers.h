// Takes the stack of a thread that is blocked, from user space and without stopping it.
//
// /proc gives only its stack pointer, its program counter and its system call. The thread may wake
// at any moment, so the caller must see from the switch records that it did not run meanwhile.
#pragma once

#include "capture/walker.h"

// Start one with its first three members.
struct sleeper {
    struct process *process;
    uint32_t tid;
    uint64_t *thread_pointer; // where it is remembered for the thread; 0 until it is looked for

    uint64_t from, until; // when the copy was made; `until` is 0 if there is none
    struct proc_call call;
    struct wait_facts facts;
    uint64_t registers[REGISTER_COUNT]; // as in a sample
    struct buffer stack, extras;
    bool is_cut;
};

void sleeper_free(struct sleeper *sleeper);

// Copies each thread's stack and runtime state, as the BPF copier would. Keep the threads of one
// process next to each other, so that they share a page cache.
void sleepers_copy(struct sleeper *sleepers, size_t count, struct walker *walker);

// Walks a sleeper that has been copied. The walker's batch must have begun after the copy. The
// frames are valid until the walker's next walk.
struct sampled_stack sleeper_walk(const struct sleeper *sleeper, struct walker *walker);

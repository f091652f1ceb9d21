// Only the finalizer thread frees code. Most collections leave it asleep, and while it sleeps every
// address holds the same code.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// All zeros is a new one.
struct clr_finalizer {
    uint32_t tid; // 0 until it is found
    unsigned searches;
    uint64_t sleep;        // proc_thread_sleep's value when it was last checked
    uint64_t asleep_since; // a time
};

// Checks the thread. Returns a time since which it has slept without waking, or UINT64_MAX.
uint64_t clr_finalizer_watch(struct clr_finalizer *finalizer, uint32_t pid);

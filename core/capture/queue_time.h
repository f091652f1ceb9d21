// Splits a thread's time off the CPU into blocked, queued for a CPU, and throttled.
//
// Switch records show neither when a thread was woken nor why it got no CPU. But the kernel counts
// each thread's time in the run queue, and each cgroup's throttled time. So off-CPU intervals are
// held until the next reading of those counters, whose increase is then divided among them.
//
// Wake-ups are not traced, because that tracepoint fires for every task on the node.
#pragma once

#include "capture/cpu_limits.h"
#include "capture/ledger.h"

struct held_absence {
    struct absence absence;
    uint64_t group_idle;       // how much of it no thread under the same CPU limit ran
    uint64_t throttled_before; // that limit's counter as it began
};

// A zeroed struct is a thread whose counter has not been read.
struct queue_time {
    VECTOR(struct held_absence) held;
    uint64_t shared; // the reading that earlier absences have used up
    bool has_shared;
    uint64_t reading, read_at; // `read_at` is 0 unless a reading waits to be shared
};

void queue_time_read(struct queue_time *queue, uint32_t pid, uint32_t tid);

// Sets the parts of the absences that are held, which must be those that ended before the reading.
// Without a reading, the whole of a wait counts as blocked. `limit` may be NULL.
void queue_time_share(struct queue_time *queue, const struct cpu_limit *limit);

// Sets the parts of an absence that has not ended, of which the counters say nothing yet.
void queue_time_split_open(struct held_absence *open, const struct cpu_limit *limit);

// Where samples come from: the kernel's sampling events, and the rings that they write to. A source
// delivers their records as one stream in order of time.
#pragma once

#include "base/id_map.h"
#include "linux/proc_scan.h"
#include "source/rings.h"

struct source_settings {
    const char *event;
    uint64_t frequency;
    size_t ring_memory;  // for all CPUs together
    uint64_t registers;  // mask of the user registers that go with a sample
    uint32_t stack_copy; // bytes; 0 has the kernel follow frame pointers instead
    bool off_cpu;        // in place of the event: sample and record every context switch
};

// What the events attach to: the whole node, else the cgroups, or failing that each thread of
// `pids`.
struct source_scope {
    bool is_whole_node;
    const int *cgroups; // directories
    size_t cgroup_count;
    const id_list *pids;
    bool is_trial; // `pids` then holds one thread, and no other is attached to
};

struct source {
    struct perf_event_attr attr; // as the kernel accepted it
    struct rings rings;
    VECTOR(int) events;
    bool per_thread;
    struct id_map chosen_events; // (tid, cpu) -> the event whose samples count
};

// Close the source also when this fails.
MUST_CHECK struct error *source_open(struct source *source, const struct source_settings *settings);
void source_close(struct source *source);

MUST_CHECK struct error *source_attach(struct source *source, const struct source_scope *scope);
void source_enable(struct source *source, bool enabled);

// Returns when there is much to drain, `wake_fd` is readable, or the time has passed.
void source_wait(struct source *source, int wake_fd, uint64_t nanoseconds);

// Delivers the records up to the time `horizon`, oldest first.
void source_drain(struct source *source, uint64_t horizon, struct record_sink sink);

// Records that found their ring full; 0 on kernels that do not count them.
uint64_t source_lost(const struct source *source);

// The bytes that are locked for the rings.
static inline size_t source_memory(const struct source *source) {
    return source->rings.size * source->rings.all.count;
}

// For attachment.c. One event on each CPU, of which `pid` and `flags` are as for perf_event_open.
MUST_CHECK struct error *source_add_events(struct source *source, int pid, unsigned long flags);
void source_remove_events(struct source *source);

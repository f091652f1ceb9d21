// The cgroups that have a CPU limit. The kernel says how long each was throttled, but not when, nor
// which threads waited. So this also keeps the time in which none of a group's threads ran.
#pragma once

#include "base/id_map.h"
#include "base/vector.h"

#include <stdbool.h>

struct cpu_limit {
    int directory;
    uint64_t throttled;      // nanoseconds, as last read
    uint64_t last_throttled; // when that was last seen to have grown
    unsigned running;        // threads
    uint64_t idle, idle_since;
};

// All zeros is an empty set.
struct cpu_limits {
    VECTOR(struct cpu_limit *) all;
    struct id_map by_pid; // of the processes that were in each when it was added
};

void cpu_limits_free(struct cpu_limits *limits);

// Adds a cgroup, unless it has been removed. Add a parent cgroup before its children.
void cpu_limits_add(struct cpu_limits *limits, const char *directory);

void cpu_limits_read(struct cpu_limits *limits);

// The following take NULL for a thread with no limit.

void cpu_limit_note_switch(struct cpu_limit *limit, uint64_t time, bool starts_running);

// How long none of the group's threads has run, up to `time`.
uint64_t cpu_limit_idle_time(const struct cpu_limit *limit, uint64_t time);

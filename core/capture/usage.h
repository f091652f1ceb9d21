// The kernel's own count of the CPU time of the sampled processes, against which the samples are
// checked. A reading is the row "TIME,USER,SYSTEM,THREADS,RESIDENT", in nanoseconds and bytes.
#pragma once

#include "base/buffer.h"
#include "base/id_map.h"
#include "perf/tasks.h"

struct usage_file {
    char *path;
    uint64_t user, system; // as last read
};

// Start one with its first two members.
struct usage {
    uint32_t target; // or 0
    bool counts_children;
    VECTOR(struct usage_file) files;
    bool counts_groups;
    uint64_t group_user, group_system; // what the files have counted since they were added
    struct id_map readings;            // pid -> its last struct proc_usage
    uint64_t departed_user, departed_system;
    struct buffer row; // the newest one, until it is taken
};

void usage_free(struct usage *usage);

// Counts a whole cgroup or the node in place of the processes. See `proc_add_group_usage`.
void usage_add_file(struct usage *usage, const char *path);

// Takes a reading, unless the target or every cgroup is gone.
void usage_read(struct usage *usage, const struct tasks *sampled);

// Appends the newest reading, if it has not been taken yet.
void usage_take_row(struct usage *usage, struct buffer *rows);

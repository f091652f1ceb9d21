// Tracks the processes that a watch's perf events are attached to, and counts their samples by
// offset in the watched file.
//
// Events are inherited, so they also reach descendants that execute something else. A process that
// executes the file is a member, and only members count.
#pragma once

#include "bolt/branch_counts.h"
#include "bolt/tallies.h"
#include "bolt/watched_file.h"
#include "perf/tasks.h"

// The state of a process in the table, until it ends.
struct follower {
    bool is_member;
    struct family *family;
    uint64_t cpu_time;          // as far as it is accounted for
    struct mappings other_code; // mappings of other files; each one's `image` is its tally
};

struct followers {
    struct watched_file file;
    struct source source;
    struct tasks tasks; // with no mappings but those of the file
    VECTOR(struct family *) families;
    bool missed_records;

    // For the owner to read and empty.
    struct id_map counts;   // file offset -> samples
    struct tallies tallies; // of the members' samples
    struct branch_counts branches;
    uint64_t lost;
    uint64_t cpu_time;     // nanoseconds, up to the last followers_measure
    id_list joined;        // became members by an exec
    id_list ended_members; // these two have ended, or lost their events by a set-user-ID exec
    id_list ended_others;
};

// Close them also when this fails.
MUST_CHECK struct error *followers_open(struct followers *followers, const char *path,
                                        uint64_t frequency);
void followers_close(struct followers *followers);

// Follows the process and its descendants. Unless `stay` is set, that ends once none of them is a
// member.
MUST_CHECK struct error *followers_attach(struct followers *followers, uint32_t pid, bool stay);

// Takes in the records up to now.
void followers_drain(struct followers *followers);

// Brings `cpu_time` up to date.
void followers_measure(struct followers *followers);

// Rereads /proc to correct the table after records were lost.
void followers_verify(struct followers *followers, bool reread_code);

size_t followers_member_count(const struct followers *followers);

static inline struct follower *followers_find(const struct followers *followers, uint32_t pid) {
    const struct process *process = tasks_process(&followers->tasks, pid);
    return process ? process->state : NULL;
}

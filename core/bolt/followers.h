// The processes that carry a watch's events, and their samples by offset in the watched file.
//
// Events are inherited, so they also reach descendants that execute something else. A process that
// executes the file is a member, and only members count.
#pragma once

#include "base/id_map.h"
#include "bolt/family.h"
#include "bolt/watched_file.h"

struct follower {
    uint32_t pid;
    bool is_member;
    struct family *family;
    struct id_map threads;
    VECTOR(struct code_range) code;
    uint64_t cpu_time; // as far as it is accounted for
};

struct followers {
    struct watched_file file;
    struct event_source source;
    VECTOR(struct family *) families;
    struct id_map by_pid;
    struct id_map chosen_events; // (tid, cpu) -> the event whose samples count
    bool missed_records;

    // For the owner to read and empty.
    struct id_map counts; // file offset -> samples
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

// Follows the process and what it starts. Unless `stay`, that ends when no member is left of them.
MUST_CHECK struct error *followers_attach(struct followers *followers, uint32_t pid, bool stay);

void followers_set_sampling(struct followers *followers, bool enabled);

// Takes in the records up to now.
void followers_drain(struct followers *followers);

// Brings `cpu_time` up to date.
void followers_measure(struct followers *followers);

// Corrects from /proc what lost records have left wrong.
void followers_verify(struct followers *followers, bool reread_code);

size_t followers_member_count(const struct followers *followers);

static inline struct follower *followers_find(const struct followers *followers, uint32_t pid) {
    return id_map_get_pointer(&followers->by_pid, pid);
}

// Copies some or all of one profile's samples into another: filtering and merging.
#pragma once

#include "profile/profile.h"

struct patterns {
    const char **items;
    size_t count;
};

// A sample must pass every part. All zeros selects everything.
struct selection {
    struct patterns threads;       // one of these must match the thread's name,
    struct patterns tids;          // or one of these must be its id, in decimal
    struct patterns pids;          // one must be the process's id, in decimal
    struct patterns focus, ignore; // the stack must match a `focus`, and no `ignore`
    struct patterns waits;         // one must be the name of the sample's class of wait
    bool by_time;                  // needs a profile that keeps times; intervals are clipped
    uint64_t from, to;             // `to` is the first moment left out
    uint64_t time_shift;           // added to the times of the copies
    uint32_t id_shift;             // added to their process and thread ids
};

void profile_add_selection(struct profile *to, const struct profile *from,
                           const struct selection *selection);

// Removes all waits except those for locks. A capture for a lock profile records every wait.
void profile_keep_lock_waits(struct profile *profile);

// For each function, whether one of `patterns` matches it. The caller frees the result.
bool *profile_match_functions(const struct profile *profile, struct patterns patterns);

void profile_sort_samples(struct profile *profile);

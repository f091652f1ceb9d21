// Sums of a profile's samples by something that they have in common.
#pragma once

#include "profile/select.h"
#include "profile/totals.h"

enum grouping {
    GROUP_BY_THREAD,
    GROUP_BY_POOL, // a thread's name without the number at its end
    GROUP_BY_PROCESS,
    GROUP_BY_MODULE, // these three go by the innermost frame
    GROUP_BY_KIND,
    GROUP_BY_FUNCTION,
    GROUP_BY_ACTIVITY,
    GROUP_BY_WAIT,
    GROUP_BY_WAIT_SITE,   // the calling function, the class of wait and the lock
    GROUP_BY_LOCK_HOLDER, // those, and the thread that held the lock
};

struct group_key {
    const char *name, *module; // the second may be NULL
    uint32_t pid, tid;         // 0 where they do not apply
    // NULL where they do not apply. The last two are the profile's markers.
    const char *wait, *lock, *holder;
};

struct group {
    struct group_key key;
    struct amount amount;
    size_t last_entry; // the number of the last one counted, plus 1
};

// All zeros is an empty one. The functions below fill an empty one, heaviest group first.
struct groups {
    struct interner texts, keys;
    VECTOR(struct group) rows;
};

void profile_group(const struct profile *profile, enum grouping grouping, struct groups *groups);

// The functions that directly call, or are called by, one that matches. A sample counts once in
// each.
void profile_group_neighbours(const struct profile *profile, struct patterns patterns,
                              bool wants_callers, struct groups *groups);

void groups_free(struct groups *groups);

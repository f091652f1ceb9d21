// What a profile's samples lack: a name, a whole stack, or an interpreter's own frames.
#pragma once

#include "profile/profile.h"
#include "profile/totals.h"

enum gap_kind {
    // The leaf is no function. The cause is the module that lacks symbols, or else the leaf's name
    // in brackets.
    GAP_UNNAMED,
    // The same, less the samples that can be charged to a named managed caller.
    GAP_UNCHARGED,
    // The cause is the marker that the stack holds, or "" when it merely stops.
    GAP_UNROOTED,
    // An interpreter is on the stack, but no frame of the code that it runs. The cause is its
    // function.
    GAP_UNINTERPRETED,
    GAP_KIND_COUNT,
};

struct gap {
    const char *cause; // lasts as long as the profile
    struct amount amount;
};

typedef VECTOR(struct gap) gap_list;

// Fills `gaps`, heaviest first. `interpreters` has a flag for each of the profile's functions.
void profile_gaps(const struct profile *profile, enum gap_kind kind, const bool *interpreters,
                  gap_list *gaps);

// A profile's stacks as a tree of functions, from their roots or from one function outwards.
#pragma once

#include "profile/select.h"
#include "profile/totals.h"

struct call_path {
    struct amount total; // with all that goes on from it
    uint64_t own_weight; // of the samples whose path ends here
};

// All zeros is an empty one. A function that calls itself directly is one node.
struct call_tree {
    struct stack_tree tree;         // its frames are functions
    VECTOR(struct call_path) paths; // as numbered in the tree; the first is the start
};

// A sample's path starts at its innermost call that matches, so it counts once under recursion.
// Without patterns, it starts above its outermost frame.
void call_tree_fill(struct call_tree *calls, const struct profile *profile, struct patterns start,
                    bool wants_callers);

void call_tree_free(struct call_tree *calls);

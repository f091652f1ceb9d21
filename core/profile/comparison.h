// Merges two profiles' stacks into one tree. Functions are matched by the names that the caller
// gives.
#pragma once

#include "profile/profile.h"

enum {
    COMPARED_SIDES = 2
};

struct compared_function {
    uint64_t self[COMPARED_SIDES], total[COMPARED_SIDES];
    double self_squares, total_squares; // of each sample's weight, on both sides
};

struct compared_stack {
    uint64_t weight[COMPARED_SIDES]; // with all that is called from it
    double squares;
};

// All zeros is an empty one.
struct comparison {
    struct interner names;
    VECTOR(struct compared_function) functions; // by the number of the name
    struct stack_tree tree;                     // its frames are names
    VECTOR(struct compared_stack) stacks;       // as numbered in the tree
};

// `names` has one for each of the profile's functions.
void comparison_add(struct comparison *comparison, size_t side, const struct profile *profile,
                    const char *const *names);

void comparison_free(struct comparison *comparison);

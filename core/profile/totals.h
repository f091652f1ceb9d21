// Sums over a profile.
#pragma once

#include "profile/activity.h"

struct amount {
    uint64_t count, weight;
};

struct profile_totals {
    struct amount all;
    struct amount named;  // the leaf is a function
    struct amount rooted; // the stack is known to be whole
    struct amount kernel;
    double weight_squares;
};

struct function_total {
    uint32_t function;
    enum symbol_kind kind; // of the frames that took most of its own time
    enum activity activity;
    const char *includes; // the inlined functions that `self` may hold, or NULL; the profile's text
    struct amount self;   // samples in the function itself
    struct amount total;  // samples with it anywhere on the stack, each counted once
};

typedef VECTOR(struct function_total) function_totals;

void profile_totals_add(struct profile_totals *totals, const struct profile *profile,
                        const struct profile_entry *entry);
struct profile_totals profile_totals(const struct profile *profile);

// Fills `totals` with up to `limit` functions, most self weight first.
void profile_function_totals(struct profile *profile, size_t limit, function_totals *totals);

static inline void amount_add(struct amount *amount, const struct profile_entry *entry) {
    amount->count += entry->count;
    amount->weight += entry->weight;
}

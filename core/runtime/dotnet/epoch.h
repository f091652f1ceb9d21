// Code that was on a stack can be freed only after a later garbage collection. So time is divided
// into epochs, one for each collection. A sampled address holds the same code throughout an epoch.
#pragma once

#include "runtime/dotnet/clr.h"
#include "runtime/snapshot.h"
#include "unwind/walk.h"

// An epoch's number is 0 where it is not known. All zeros is a new one.
struct clr_epoch {
    uint64_t counters; // the address of the GC's counters, or 0 until they are found
    unsigned searches;
    uint64_t number, since; // of the newest that has been seen
};

void clr_epoch_update(struct clr_epoch *epoch, const struct clr *clr);

static inline bool clr_epoch_is_over(const struct clr_epoch *epoch) {
    return epoch->counters && !epoch->number; // the process has ended
}

// Adds steps that copy the counters with each sample. Returns false until the counters are found.
bool clr_epoch_plan(const struct clr_epoch *epoch, struct plan_builder *builder);

// The number of the epoch in which the sample was taken.
uint64_t clr_epoch_of(const struct clr_epoch *epoch, const struct walk *walk);

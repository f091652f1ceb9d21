// Making a plan for the BPF copier, and reading what it copied by that plan.
#pragma once

#include "source/snapshot.h"
#include "unwind/remote.h"

struct plan_builder {
    struct snapshot_plan plan;
    unsigned count; // may pass the limit, and the plan is then not used
};

// Returns the step's number, for a jump to go to or to be completed later.
static inline unsigned plan_add(struct plan_builder *builder, struct snapshot_step step) {
    if (builder->count < SNAPSHOT_STEPS)
        builder->plan.steps[builder->count] = step;
    return builder->count++;
}

// Has an earlier jump go to the step that is added next.
static inline void plan_land_jump(struct plan_builder *builder, unsigned jump) {
    if (jump < SNAPSHOT_STEPS)
        builder->plan.steps[jump].number = builder->count;
}

// Memory as it was at the instant of one sample. Reading anything that was not copied fails.
struct snapshot {
    struct remote remote;
    const uint8_t *pieces;
    size_t size;
    size_t last; // where the last read ended up, since reads mostly follow the order of the plan
};

struct snapshot snapshot_over(const uint8_t *pieces, size_t size);

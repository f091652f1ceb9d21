// Making a plan for the BPF copier, and reading what it copied by that plan.
#pragma once

#include "base/buffer.h"
#include "source/snapshot.h"
#include "unwind/remote.h"

struct plan_builder {
    struct snapshot_plan plan;
    unsigned count; // may pass the limit, and the plan is then not used
};

// Returns the step's number, for a jump to go to or to be completed later.
static inline unsigned plan_add(struct plan_builder *builder, enum snapshot_action action,
                                uint8_t value, uint8_t other, uint64_t size, uint64_t number) {
    if (builder->count < SNAPSHOT_STEPS)
        builder->plan.steps[builder->count] =
            (struct snapshot_step){action, value, other, (uint32_t)size, number};
    return builder->count++;
}

static inline void plan_load(struct plan_builder *builder, uint8_t value, uint8_t from,
                             uint64_t offset) {
    plan_add(builder, SNAPSHOT_LOAD, value, from, sizeof(uint64_t), offset);
}

// Sets the target of an earlier jump to the step that is added next.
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

// Gives the address of each piece of a snapshot in turn, and then 0. `*place` starts as 0.
uint64_t snapshot_next_piece(const struct remote *remote, size_t *place);

// What is known of a thread that is not being sampled. Its other registers read as 0.
struct snapshot_thread {
    uint64_t sp, pointer, word;
};

// Follows a plan as the BPF copier would, and appends the pieces. Returns where the plan says that
// the stack ends, or 0.
uint64_t snapshot_take(const struct snapshot_plan *plan, struct remote *memory,
                       struct snapshot_thread thread, struct buffer *pieces);

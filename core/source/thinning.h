// Where perf copies the stacks, nothing in the kernel can choose among the switches. So their event
// is on only for a part of the time, at random moments, if they come too often.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// All zeros is one that leaves the event on.
struct thinning {
    uint64_t switches, counted_since;
    double skipped; // the share of the time in which the event is off
    uint64_t on_until, off_until;
};

// Call it for each switch, whether it was sampled or not.
void thinning_count(struct thinning *thinning, uint64_t time);

// Whether the event is to be on now. `*nanoseconds` is lowered to how long that holds.
bool thinning_is_on(struct thinning *thinning, size_t descriptors, uint64_t *nanoseconds);

// Limits the cost of sampling context switches. When they come too often, the sampling event is
// enabled only part of the time, at random moments. The copier could drop samples instead, but by
// then the kernel has already done the work of preparing them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Start one with its first two members.
struct thinning {
    uint64_t allowed; // switches a second
    uint64_t burst;   // so many are counted for one estimate of their rate

    uint64_t switches, counted_since;
    double skipped; // the share of the time in which the event is off
    uint64_t on_until, off_until;
};

// Call it for each switch, whether it was sampled or not.
void thinning_count(struct thinning *thinning, uint64_t time);

// Whether the event is to be on now. `*nanoseconds` is lowered to how long that holds.
bool thinning_is_on(struct thinning *thinning, size_t descriptors, uint64_t *nanoseconds);

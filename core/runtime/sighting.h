// Decides whether code or metadata that is read from a VM now is what an earlier sample saw there.
// The VM may have freed it since, and reused its address.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// When one cached method or piece of code was seen.
struct sighting {
    uint64_t first_read; // the time at which it was first read from the VM
    uint64_t epoch;      // the last epoch in which it was on a stack; each runtime counts its own
};

// True if the VM has freed nothing since the sample at `time`, or if the item was already there
// before that sample. `quiet_since` is the last time at which the VM may have freed something.
static inline bool sighting_is_certain(const struct sighting *sighting, uint64_t quiet_since,
                                       uint64_t time) {
    return time >= quiet_since || time >= sighting->first_read;
}

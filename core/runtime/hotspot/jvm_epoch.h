// Tells whether what is at an address now is what was there when a sample was taken.
//
// Code and classes that are on a stack can be freed only by an unloading that starts later. So time
// is cut into epochs, at each sign of one. What was seen on a stack in this epoch stays in place
// until the next, and what is read in the sample's own epoch is what the sample saw. Across the
// border, only something that was there both before the sample and after it can be named.
#pragma once

#include "runtime/hotspot/jvm_layout.h"

struct jvm_epoch {
    uint64_t number;
    uint64_t quiet_since; // nothing that was on a stack since then has been freed

    // The counters' addresses. The first two are known only from libjvm.so's symbols.
    uint64_t unloadings_at, sweeps_at, collections_at;
    bool sweeps_unseen; // this JVM has a sweeper, and its counter is not known
    uint64_t unloadings, sweeps, collections;
    uint64_t last_sweep_time, last_update_time;
};

// The stamps of one cached thing.
struct sighting {
    uint64_t first_read; // a time
    uint64_t epoch;      // in which it was last seen on a stack
};

void jvm_epoch_start(struct jvm_epoch *epoch, struct remote *live, const struct jvm_layout *layout,
                     struct vm_exports exports);

// Reads the counters again. True if that began a new epoch.
bool jvm_epoch_update(struct jvm_epoch *epoch, struct remote *live);

// For something just read again, or read for the first time, on behalf of a sample at `time`.
static inline void sighting_confirm(struct sighting *sighting, const struct jvm_epoch *epoch,
                                    uint64_t time) {
    if (time >= epoch->quiet_since && time >= epoch->last_sweep_time)
        sighting->epoch = epoch->number;
}

static inline bool sighting_is_certain(const struct sighting *sighting,
                                       const struct jvm_epoch *epoch, uint64_t time) {
    return time >= epoch->quiet_since || time >= sighting->first_read;
}

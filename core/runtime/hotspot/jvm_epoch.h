// Tells whether what is at an address now is what was there when a sample was taken.
//
// Code and classes that are on a stack can be freed only by an unloading that starts later. So time
// is divided into epochs, and each sign of an unloading starts a new one. Whatever was on a stack
// in this epoch stays in place until the next, so a read in the sample's own epoch finds what the
// sample saw. In a later epoch, only what was there both before and after the sample can be named.
#pragma once

#include "runtime/hotspot/jvm_layout.h"
#include "runtime/sighting.h"

struct jvm_epoch {
    uint64_t number;
    uint64_t quiet_since; // nothing that was on a stack since then has been freed

    // The counters' addresses. The first two are known only from libjvm.so's symbols.
    uint64_t unloadings_at, sweeps_at, collections_at;
    bool sweeps_unseen; // this JVM has a sweeper, and its counter is not known
    uint64_t unloadings, sweeps, collections;
    uint64_t last_sweep_time, last_update_time;
};

void jvm_epoch_start(struct jvm_epoch *epoch, struct remote *live, const struct jvm_layout *layout,
                     struct vm_exports exports);

// Reads the counters again. True if that began a new epoch.
bool jvm_epoch_update(struct jvm_epoch *epoch, struct remote *live);

// Marks an item that was just read for a sample at `time` as valid for this epoch, if nothing may
// have been freed since that sample.
static inline void sighting_confirm(struct sighting *sighting, const struct jvm_epoch *epoch,
                                    uint64_t time) {
    if (time >= epoch->quiet_since && time >= epoch->last_sweep_time)
        sighting->epoch = epoch->number;
}

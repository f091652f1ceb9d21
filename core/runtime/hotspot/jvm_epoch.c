#include "runtime/hotspot/jvm_epoch.h"

#include "base/clock.h"

// The count of unloadings wraps after three. Each takes a collection, but one of those may have
// been counted already, when it began.
enum {
    COLLECTIONS_TO_WRAP = 2,
    LAST_JDK_WITH_SWEEPER = 19
};

// No JVM unloads three times within this period.
#define TOO_SHORT_TO_WRAP (NS_PER_MILLISECOND / 2)

static uint64_t find(struct vm_exports exports, const char *symbol) {
    uint64_t address;
    return exports.find(exports.context, symbol, &address) ? address : 0;
}

void jvm_epoch_start(struct jvm_epoch *epoch, struct remote *live, const struct jvm_layout *layout,
                     struct vm_exports exports) {
    struct reader reader = {.memory = live};
    bool has_sweeper = layout->version <= LAST_JDK_WITH_SWEEPER;
    *epoch = (struct jvm_epoch){
        .number = 1,
        .unloadings_at = find(exports, "_ZN9CodeCache16_unloading_cycleE"),
        .sweeps_at = has_sweeper ? find(exports, "_ZN14NMethodSweeper11_traversalsE") : 0,
        .collections_at =
            read_member(&reader, 0, layout->collected_heap) + layout->collections.offset,
    };
    epoch->sweeps_unseen = has_sweeper && !epoch->sweeps_at;
    jvm_epoch_update(epoch, live);
    // A JVM that has only just started has freed nothing.
    epoch->quiet_since = epoch->collections || epoch->sweeps > 1 ? clock_now() : 0;
}

bool jvm_epoch_update(struct jvm_epoch *epoch, struct remote *live) {
    struct reader reader = {.memory = live};
    uint64_t began = clock_now();
    uint64_t sweeps = epoch->sweeps_at ? read_word(&reader, epoch->sweeps_at) : 0;
    uint64_t unloadings = epoch->unloadings_at ? read_integer(&reader, epoch->unloadings_at, 1) : 0;
    uint64_t collections = epoch->collections;
    if (!epoch->unloadings_at || clock_now() - epoch->last_update_time > TOO_SHORT_TO_WRAP)
        collections = read_integer(&reader, epoch->collections_at, sizeof(uint32_t));
    // Without a count of its own, any collection may be an unloading.
    if (!epoch->unloadings_at)
        unloadings = collections;
    if (reader.failed)
        return false;

    epoch->last_update_time = began;
    uint64_t now = clock_now();
    bool unloaded =
        unloadings != epoch->unloadings || collections - epoch->collections >= COLLECTIONS_TO_WRAP;
    bool swept = sweeps != epoch->sweeps;
    // The sweeper frees a method only after two passes in which no stack held it.
    if (unloaded || sweeps - epoch->sweeps > 1)
        epoch->quiet_since = now;
    else if (swept && epoch->last_sweep_time > epoch->quiet_since)
        epoch->quiet_since = epoch->last_sweep_time;
    if (swept)
        epoch->last_sweep_time = now;

    epoch->collections = collections;
    epoch->unloadings = unloadings;
    epoch->sweeps = sweeps;
    epoch->number += unloaded || swept;
    return unloaded || swept;
}

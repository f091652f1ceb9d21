// The counters are `gc_global_mechanisms` of src/coreclr/gc/gcinterface.dacvars.def. Each
// collection adds to at least one of them before it lets the finalizer run, which does the freeing.
#include "runtime/dotnet/epoch.h"

#include "base/clock.h"

enum {
    COUNTERS = 6,
    // The start of GcDacVars, which the collector keeps the same for older debuggers.
    VARIABLES_GENERATION_SIZE = 8,
    VARIABLES_GENERATIONS = 16,
    VARIABLES_COUNTERS = 40,
    GENERATIONS = 5,
    LARGEST_GENERATION = 4096,

    SLOTS_SEARCHED = 64,
    MOST_SEARCHES = 100,
};

// Which slot leads to the collector's variables differs from build to build.
static uint64_t find_counters(const struct clr *clr) {
    for (unsigned slot = 0; slot < SLOTS_SEARCHED; slot++) {
        struct reader reader = clr_reader(clr);
        uint64_t variables = read_word(&reader, clr_dac_variable(&clr->layout, clr->pages, slot));
        if (read_word(&reader, variables + VARIABLES_GENERATIONS) == GENERATIONS &&
            read_word(&reader, variables + VARIABLES_GENERATION_SIZE) - 1 < LARGEST_GENERATION)
            return read_word(&reader, variables + VARIABLES_COUNTERS);
    }
    return 0;
}

static uint64_t read_number(const struct clr_epoch *epoch, struct remote *memory) {
    uint64_t counters[COUNTERS], number = 1;
    if (!epoch->counters || !remote_read(memory, epoch->counters, counters, sizeof counters))
        return 0;
    for (size_t index = 0; index < COUNTERS; index++)
        number += counters[index];
    return number;
}

void clr_epoch_update(struct clr_epoch *epoch, const struct clr *clr) {
    if (!epoch->counters && epoch->searches < MOST_SEARCHES) {
        epoch->searches++;
        epoch->counters = find_counters(clr);
    }
    uint64_t number = read_number(epoch, clr->live);
    if (number != epoch->number)
        epoch->since = clock_now();
    epoch->number = number;
}

bool clr_epoch_plan(const struct clr_epoch *epoch, struct plan_builder *builder) {
    if (!epoch->counters)
        return false;
    plan_add(builder, SNAPSHOT_CONSTANT, 0, 0, 0, epoch->counters);
    plan_add(builder, SNAPSHOT_COPY, 0, 0, COUNTERS * WORD, 0);
    return true;
}

uint64_t clr_epoch_of(const struct clr_epoch *epoch, const struct walk *walk) {
    uint64_t copied = walk->instant ? read_number(epoch, walk->instant) : 0;
    if (copied)
        return copied;
    return walk->time >= epoch->since ? epoch->number : 0;
}

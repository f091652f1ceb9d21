#include "profile/timeline.h"

#include "base/clock.h"

#define FIRST_STEP_NS (NS_PER_SECOND / 8)
#define MOST_BUCKETS 256
#define MOST_FINE_BUCKETS 1500 // a day of minutes
#define CELLS_PER_ENTRY 3
#define SPARE_CELLS 65536
#define SPARE_FINE_CELLS 400000

struct timeline timeline_new(uint64_t start) {
    return (struct timeline){.start = start, .step = FIRST_STEP_NS};
}

void timeline_add_cell(struct timeline *timeline, struct timeline_cell cell) {
    uint64_t key = id_pair(cell.entry, cell.bucket), place = id_map_get(&timeline->index, key);
    if (place) {
        timeline->cells.items[place - 1].count += cell.count;
        timeline->cells.items[place - 1].carried += cell.carried;
        timeline->cells.items[place - 1].weight += cell.weight;
    } else {
        vector_push(&timeline->cells, cell);
        id_map_set(&timeline->index, key, timeline->cells.count);
    }
}

// Steps are round lengths of time, and each is a multiple of the one before.
static uint64_t step_after(uint64_t step) {
    static const uint64_t seconds[] = {5, 15, 30, 60, 300, 900, 1800, 3600, 10800};
    for (size_t at = 0; step >= NS_PER_SECOND && at < sizeof seconds / sizeof *seconds; at++)
        if (seconds[at] * NS_PER_SECOND > step)
            return seconds[at] * NS_PER_SECOND;
    return 2 * step;
}

// In place: a cell never moves past the one being read.
static void widen(struct timeline *timeline) {
    size_t count = timeline->cells.count;
    uint32_t factor = (uint32_t)(step_after(timeline->step) / timeline->step);
    timeline->step *= factor;
    timeline->cells.count = 0;
    id_map_free(&timeline->index);
    for (size_t at = 0; at < count; at++) {
        struct timeline_cell cell = timeline->cells.items[at];
        if (cell.bucket % factor)
            cell.carried = 0;
        cell.bucket /= factor;
        timeline_add_cell(timeline, cell);
    }
}

static bool has_room(const struct timeline *timeline, uint64_t elapsed) {
    size_t spare = timeline->is_fine ? SPARE_FINE_CELLS : SPARE_CELLS;
    return elapsed / timeline->step < (timeline->is_fine ? MOST_FINE_BUCKETS : MOST_BUCKETS) &&
           timeline->cells.count <= (size_t)timeline->entry_count * CELLS_PER_ENTRY + spare;
}

void timeline_add(struct timeline *timeline, uint64_t time, uint32_t entry, uint64_t weight,
                  bool is_interval) {
    uint64_t elapsed = time > timeline->start ? time - timeline->start : 0;
    if (entry >= timeline->entry_count)
        timeline->entry_count = entry + 1;
    while (!has_room(timeline, elapsed))
        widen(timeline);
    // An interval that ends on the edge of a bucket has no part in that bucket.
    uint32_t bucket = (uint32_t)((elapsed - (is_interval && weight && elapsed)) / timeline->step);
    for (; is_interval && bucket && weight > elapsed - bucket * timeline->step; bucket--) {
        uint64_t part = elapsed - bucket * timeline->step;
        timeline_add_cell(timeline,
                          (struct timeline_cell){entry, bucket, .carried = 1, .weight = part});
        weight -= part;
        elapsed -= part;
    }
    timeline_add_cell(timeline,
                      (struct timeline_cell){entry, bucket, .count = 1, .weight = weight});
}

void timeline_free(struct timeline *timeline) {
    vector_free(&timeline->cells);
    id_map_free(&timeline->index);
}

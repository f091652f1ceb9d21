#include "profile/timeline.h"

#define FIRST_STEP_NS 125000000 // doubles to whole seconds
#define MOST_BUCKETS 256
#define CELLS_PER_ENTRY 3
#define SPARE_CELLS 65536

struct timeline timeline_new(uint64_t start) {
    return (struct timeline){.start = start, .step = FIRST_STEP_NS};
}

void timeline_add_cell(struct timeline *timeline, struct timeline_cell cell) {
    uint64_t key = id_pair(cell.entry, cell.bucket), place = id_map_get(&timeline->index, key);
    if (place) {
        timeline->cells.items[place - 1].count += cell.count;
        timeline->cells.items[place - 1].weight += cell.weight;
    } else {
        vector_push(&timeline->cells, cell);
        id_map_set(&timeline->index, key, timeline->cells.count);
    }
}

// In place: a cell never moves past the one being read.
static void widen(struct timeline *timeline) {
    size_t count = timeline->cells.count;
    timeline->step *= 2;
    timeline->cells.count = 0;
    id_map_free(&timeline->index);
    for (size_t at = 0; at < count; at++) {
        struct timeline_cell cell = timeline->cells.items[at];
        cell.bucket /= 2;
        timeline_add_cell(timeline, cell);
    }
}

void timeline_add(struct timeline *timeline, uint64_t time, uint32_t entry, uint64_t weight,
                  bool is_interval) {
    uint64_t elapsed = time > timeline->start ? time - timeline->start : 0;
    if (entry >= timeline->entry_count)
        timeline->entry_count = entry + 1;
    while (elapsed / timeline->step >= MOST_BUCKETS ||
           timeline->cells.count > (size_t)timeline->entry_count * CELLS_PER_ENTRY + SPARE_CELLS)
        widen(timeline);
    // An interval that ends on the edge of a bucket has no part in that bucket.
    uint32_t bucket = (uint32_t)((elapsed - (is_interval && elapsed)) / timeline->step);
    uint64_t count = 1;
    for (; is_interval && bucket && weight > elapsed - bucket * timeline->step; bucket--) {
        uint64_t part = elapsed - bucket * timeline->step;
        timeline_add_cell(timeline, (struct timeline_cell){entry, bucket, count, part});
        count = 0;
        weight -= part;
        elapsed -= part;
    }
    timeline_add_cell(timeline, (struct timeline_cell){entry, bucket, count, weight});
}

void timeline_free(struct timeline *timeline) {
    vector_free(&timeline->cells);
    id_map_free(&timeline->index);
}

// A profile's entries, counted in buckets of time. The buckets widen as needed, so its size does
// not depend on the length of a capture.
#pragma once

#include <stdbool.h>

#include "base/id_map.h"
#include "base/vector.h"

struct timeline_cell {
    uint32_t entry, bucket;
    uint64_t count;   // of the samples that begin in this bucket
    uint64_t carried; // and of the intervals that reach into it from the one before
    uint64_t weight;
};

// All zeros is one that is not in use.
struct timeline {
    uint64_t start, step;
    uint32_t entry_count;
    bool is_fine; // it takes several times the memory before its buckets widen
    VECTOR(struct timeline_cell) cells;
    struct id_map index;
};

struct timeline timeline_new(uint64_t start);
// A time before the start counts in the first bucket. An interval ends at its time, and its weight
// is spread over the buckets that it covers.
void timeline_add(struct timeline *timeline, uint64_t time, uint32_t entry, uint64_t weight,
                  bool is_interval);
// The bucket must be of a timeline with the same start and step.
void timeline_add_cell(struct timeline *timeline, struct timeline_cell cell);
void timeline_free(struct timeline *timeline);

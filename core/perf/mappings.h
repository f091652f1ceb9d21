// The executable mappings of one process, sorted and without overlaps.
//
// They are kept in small blocks that never change once made. Adding a mapping thus copies one
// block, however many there are, and a forked child shares its parent's.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

struct mapping {
    uint64_t start, end, offset;
    uint64_t since; // see `process_mapped_since`
    const char *path;
    bool is_elf; // otherwise only a JIT's own symbols can name it
    void *image; // for the owner of the table
};

struct mapping_block {
    size_t users, count;
    struct mapping items[];
};

struct mapping_shelf {
    uint64_t end; // of the block's last mapping
    struct mapping_block *block;
};

// All zeros is an empty one.
struct mappings {
    VECTOR(struct mapping_shelf) shelves;
};

// NULL when nothing is mapped there. The pointer lasts until the next change.
const struct mapping *mappings_find(const struct mappings *mappings, uint64_t address);

// Like mmap itself, keeps the parts of older mappings that stick out on either side.
void mappings_insert(struct mappings *mappings, struct mapping added);

// `copy` must be empty.
void mappings_share(struct mappings *copy, const struct mappings *original);
void mappings_free(struct mappings *mappings);

// `break` leaves only the current block, so return from the loop instead.
#define mappings_each(item, mappings)                                                              \
    vector_each (shelf, &(mappings)->shelves)                                                      \
        for (struct mapping * (item) = shelf->block->items;                                        \
             (item) < shelf->block->items + shelf->block->count; (item)++)

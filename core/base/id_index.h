// A hash index over the items of an array, by 64-bit key. It stores only the items' numbers, so it
// takes a quarter of the memory of an id_map. A zeroed struct is an empty index.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct id_index {
    uint32_t *slots; // 0, or an item's number plus 1 below some bits of its key's hash
    uint32_t number_mask;
    size_t count, capacity;
};

struct keyed_items {
    const void *items;
    uint64_t (*key_of)(const void *items, uint32_t number);
};

// Returns the number of the item with `key`. If there is none, it adds and returns `unused`, and
// the caller must store the item at that number before the next call.
uint32_t id_index_add(struct id_index *index, struct keyed_items items, uint64_t key,
                      uint32_t unused);

void id_index_free(struct id_index *index);

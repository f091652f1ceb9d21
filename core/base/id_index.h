// Finds the items of an array by their 64-bit keys. It holds only their numbers, and so takes a
// quarter of the room of an id_map. All zeros is an empty one.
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

// The number of the item with `key`. If there is none, that is `unused`, and the caller must put
// such an item there before the next call.
uint32_t id_index_add(struct id_index *index, struct keyed_items items, uint64_t key,
                      uint32_t unused);

void id_index_free(struct id_index *index);

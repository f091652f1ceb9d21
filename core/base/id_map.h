// A hash table from 64-bit keys to non-zero 64-bit values or pointers. All zeros is an empty one.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct id_map_slot {
    uint64_t key;
    union {
        uint64_t value; // 0 marks a free slot
        void *pointer;
    };
};

struct id_map {
    struct id_map_slot *slots;
    size_t count, capacity;
};

// Two 32-bit numbers as one key.
static inline uint64_t id_pair(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

static inline size_t id_hash(uint64_t key) {
    return (size_t)((key ^ key >> 32) * 0x9e3779b97f4a7c15U >> 32);
}

// 0 or NULL when the key is absent.
uint64_t id_map_get(const struct id_map *map, uint64_t key);
void *id_map_get_pointer(const struct id_map *map, uint64_t key);

// Storing 0 or NULL removes the key.
void id_map_set(struct id_map *map, uint64_t key, uint64_t value);
void id_map_set_pointer(struct id_map *map, uint64_t key, void *pointer);

// The used slot after `slot`; the first one for NULL.
struct id_map_slot *id_map_next(const struct id_map *map, struct id_map_slot *slot);

void id_map_free(struct id_map *map);

// Keys must not be added or removed inside the loop.
#define id_map_each(slot, map)                                                                     \
    for (struct id_map_slot * (slot) = id_map_next(map, NULL); slot;                               \
         (slot) = id_map_next(map, slot))

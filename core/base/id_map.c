#include "base/id_map.h"

#include "base/memory.h"

_Static_assert(sizeof(void *) == sizeof(uint64_t), "a slot's value and pointer must coincide");

static size_t home_of(const struct id_map *map, uint64_t key) {
    return id_hash(key) & (map->capacity - 1);
}

// The slot that holds `key`, or the free one where it belongs.
static struct id_map_slot *probe(const struct id_map *map, uint64_t key) {
    size_t index = home_of(map, key);
    while (map->slots[index].value && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

static void grow(struct id_map *map) {
    struct id_map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->slots = xcalloc(map->capacity, sizeof *map->slots);
    id_map_each (slot, &old)
        *probe(map, slot->key) = *slot;
    free(old.slots);
}

// Closes the gap, so that probing still reaches the keys that were pushed past it.
static void remove_key(struct id_map *map, uint64_t key) {
    if (!id_map_get(map, key))
        return;
    size_t mask = map->capacity - 1;
    size_t gap = (size_t)(probe(map, key) - map->slots);
    for (size_t next = (gap + 1) & mask; map->slots[next].value; next = (next + 1) & mask) {
        size_t displacement = (next - home_of(map, map->slots[next].key)) & mask;
        if (displacement >= ((next - gap) & mask)) {
            map->slots[gap] = map->slots[next];
            gap = next;
        }
    }
    map->slots[gap].value = 0;
    map->count--;
}

uint64_t id_map_get(const struct id_map *map, uint64_t key) {
    return map->count ? probe(map, key)->value : 0;
}

void *id_map_get_pointer(const struct id_map *map, uint64_t key) {
    return map->count ? probe(map, key)->pointer : NULL;
}

void id_map_set(struct id_map *map, uint64_t key, uint64_t value) {
    if (!value) {
        remove_key(map, key);
        return;
    }
    if (map->count >= map->capacity / 4 * 3)
        grow(map);
    struct id_map_slot *slot = probe(map, key);
    map->count += !slot->value;
    *slot = (struct id_map_slot){.key = key, .value = value};
}

void id_map_set_pointer(struct id_map *map, uint64_t key, void *pointer) {
    id_map_set(map, key, (uintptr_t)pointer);
}

struct id_map_slot *id_map_next(const struct id_map *map, struct id_map_slot *slot) {
    for (size_t index = slot ? (size_t)(slot - map->slots) + 1 : 0; index < map->capacity; index++)
        if (map->slots[index].value)
            return &map->slots[index];
    return NULL;
}

void id_map_free(struct id_map *map) {
    free(map->slots);
    *map = (struct id_map){0};
}

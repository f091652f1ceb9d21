#include "base/id_index.h"

#include "base/id_map.h"
#include "base/memory.h"

// The hash bits in a slot spare most looks at other items, each of which would miss the cache.
static uint32_t slot_for(const struct id_index *index, size_t hash, uint32_t number) {
    return ((uint32_t)hash & ~index->number_mask) | (number + 1);
}

static void rebuild(struct id_index *index, struct keyed_items items, uint32_t unused) {
    struct id_index old = *index;
    if (old.count >= old.capacity / 4 * 3)
        index->capacity = old.capacity ? old.capacity * 2 : 64;
    while (index->number_mask < UINT32_MAX && index->number_mask / 4 <= unused)
        index->number_mask = index->number_mask << 1 | 1;
    index->slots = xcalloc(index->capacity, sizeof *index->slots);
    for (size_t from = 0; from < old.capacity; from++) {
        if (!old.slots[from])
            continue;
        uint32_t number = (old.slots[from] & old.number_mask) - 1;
        size_t hash = id_hash(items.key_of(items.items, number)), to = hash;
        while (index->slots[to & (index->capacity - 1)])
            to++;
        index->slots[to & (index->capacity - 1)] = slot_for(index, hash, number);
    }
    free(old.slots);
}

uint32_t id_index_add(struct id_index *index, struct keyed_items items, uint64_t key,
                      uint32_t unused) {
    if (index->count >= index->capacity / 4 * 3 || unused >= index->number_mask)
        rebuild(index, items, unused);
    size_t hash = id_hash(key), at = hash & (index->capacity - 1);
    for (; index->slots[at]; at = (at + 1) & (index->capacity - 1)) {
        uint32_t number = (index->slots[at] & index->number_mask) - 1;
        if (index->slots[at] == slot_for(index, hash, number) &&
            items.key_of(items.items, number) == key)
            return number;
    }
    index->slots[at] = slot_for(index, hash, unused);
    index->count++;
    return unused;
}

void id_index_free(struct id_index *index) {
    free(index->slots);
    *index = (struct id_index){0};
}

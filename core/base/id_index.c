#include "base/id_index.h"

#include "base/id_map.h"
#include "base/memory.h"

static size_t home_of(const struct id_index *index, uint64_t key) {
    return id_hash(key) & (index->capacity - 1);
}

static void grow(struct id_index *index, struct keyed_items items) {
    struct id_index old = *index;
    index->capacity = old.capacity ? old.capacity * 2 : 64;
    index->slots = xcalloc(index->capacity, sizeof *index->slots);
    for (size_t from = 0; from < old.capacity; from++) {
        if (!old.slots[from])
            continue;
        size_t to = home_of(index, items.key_of(items.items, old.slots[from] - 1));
        while (index->slots[to])
            to = (to + 1) & (index->capacity - 1);
        index->slots[to] = old.slots[from];
    }
    free(old.slots);
}

uint32_t id_index_add(struct id_index *index, struct keyed_items items, uint64_t key,
                      uint32_t unused) {
    if (index->count >= index->capacity / 8 * 5)
        grow(index, items);
    size_t at = home_of(index, key);
    for (; index->slots[at]; at = (at + 1) & (index->capacity - 1))
        if (items.key_of(items.items, index->slots[at] - 1) == key)
            return index->slots[at] - 1;
    index->slots[at] = unused + 1;
    index->count++;
    return unused;
}

void id_index_free(struct id_index *index) {
    free(index->slots);
    *index = (struct id_index){0};
}

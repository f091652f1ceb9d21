#include "base/interner.h"

#include "base/memory.h"

static uint32_t hash_bytes(const char *bytes, size_t size) {
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, bytes + at, sizeof word);
        else
            memcpy(&word, bytes + at, size - at);
        hash = (hash ^ hash >> 29 ^ word) * 0x9e3779b97f4a7c15U;
    }
    return (uint32_t)(hash >> 32);
}

static void grow(struct interner *interner) {
    free(interner->slots);
    interner->slot_count = interner->slot_count ? interner->slot_count * 2 : 64;
    interner->slots = xcalloc(interner->slot_count, sizeof *interner->slots);
    size_t mask = interner->slot_count - 1;
    for (uint32_t id = 0; id < interner->entries.count; id++) {
        size_t index = interner->entries.items[id].hash & mask;
        while (interner->slots[index])
            index = (index + 1) & mask;
        interner->slots[index] = id + 1;
    }
}

uint32_t interner_add(struct interner *interner, const void *bytes, size_t size) {
    if (interner->entries.count >= interner->slot_count / 2)
        grow(interner);
    uint32_t hash = hash_bytes(bytes, size);
    size_t mask = interner->slot_count - 1;
    size_t index = hash & mask;
    for (; interner->slots[index]; index = (index + 1) & mask) {
        uint32_t id = interner->slots[index] - 1;
        const struct interned *entry = &interner->entries.items[id];
        if (entry->hash == hash && entry->size == size &&
            (!size || memcmp(entry->bytes, bytes, size) == 0))
            return id;
    }
    const char *copy = arena_copy(&interner->arena, bytes, size);
    vector_push(&interner->entries, (struct interned){copy, (uint32_t)size, hash});
    interner->slots[index] = (uint32_t)interner->entries.count;
    return interner->slots[index] - 1;
}

void interner_free(struct interner *interner) {
    arena_free(&interner->arena);
    vector_free(&interner->entries);
    free(interner->slots);
    *interner = (struct interner){0};
}

// The slot that holds `item`, or the free one where it belongs.
static uint32_t *slot_of(const struct item_interner *interner, const void *item, size_t size) {
    const char *items = interner->entries.items;
    for (size_t index = hash_bytes(item, size);; index++) {
        uint32_t *slot = &interner->slots[index & (interner->slot_count - 1)];
        if (!*slot || memcmp(items + (*slot - 1) * size, item, size) == 0)
            return slot;
    }
}

uint32_t item_interner_add(struct item_interner *interner, const void *item, size_t size) {
    size_t count = interner->entries.count;
    char *items = interner->entries.items;
    if (count >= interner->slot_count / 2) {
        free(interner->slots);
        interner->slot_count = count ? 4 * count : 64;
        interner->slots = xcalloc(interner->slot_count, sizeof *interner->slots);
        interner->entries.items = items = xreallocarray(items, interner->slot_count / 2, size);
        for (uint32_t id = 0; id < count; id++)
            *slot_of(interner, items + id * size, size) = id + 1;
    }
    uint32_t *slot = slot_of(interner, item, size);
    if (!*slot) {
        memcpy(items + count * size, item, size);
        *slot = (uint32_t)++interner->entries.count;
    }
    return *slot - 1;
}

void item_interner_free(struct item_interner *interner) {
    free(interner->entries.items);
    free(interner->slots);
    *interner = (struct item_interner){0};
}

struct shared_interner *interner_share(struct shared_interner *shared) {
    if (!shared)
        shared = xcalloc(1, sizeof *shared);
    shared->users++;
    return shared;
}

void interner_release(struct shared_interner *shared) {
    if (!shared || --shared->users)
        return;
    interner_free(&shared->interner);
    free(shared);
}

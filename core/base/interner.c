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

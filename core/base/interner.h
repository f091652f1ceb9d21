// Gives each distinct string of bytes one number, counting from 0, and one lasting copy.
// All zeros is an empty interner.
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/arena.h"
#include "base/vector.h"

struct interned {
    const char *bytes; // aligned to 8 bytes, with a NUL after them
    uint32_t size, hash;
};

struct interner {
    struct arena arena;
    VECTOR(struct interned) entries;
    uint32_t *slots; // id + 1, or 0
    size_t slot_count;
};

uint32_t interner_add(struct interner *interner, const void *bytes, size_t size);
void interner_free(struct interner *interner);

// The same for structs of one size, which need no more than an array. They must have no padding.
struct item_interner {
    struct {
        void *items;
        size_t count;
    } entries; // they move when one is added
    uint32_t *slots;
    size_t slot_count;
};

uint32_t item_interner_add(struct item_interner *interner, const void *item, size_t size);
void item_interner_free(struct item_interner *interner);

// An interner that lasts until its last user releases it.
struct shared_interner {
    struct interner interner;
    size_t users;
};

// NULL starts a new one.
struct shared_interner *interner_share(struct shared_interner *shared);
void interner_release(struct shared_interner *shared);

static inline const char *interner_get(const struct interner *interner, uint32_t id) {
    return interner->entries.items[id].bytes;
}

static inline uint32_t interner_add_text(struct interner *interner, const char *text) {
    return interner_add(interner, text, strlen(text));
}

// The lasting copy of `text`: equal texts give the same pointer.
static inline const char *interner_keep(struct interner *interner, const char *text) {
    return interner_get(interner, interner_add_text(interner, text));
}

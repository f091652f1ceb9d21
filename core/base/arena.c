#include "base/arena.h"

#include <string.h>

#include "base/memory.h"

enum {
    SMALLEST_BLOCK = 1024, // many arenas stay small, and each page costs a fault
    LARGEST_BLOCK = 32 * 1024,
    ALIGNMENT = 8
};

struct arena_block {
    struct arena_block *older;
    char bytes[];
};

void *arena_allocate(struct arena *arena, size_t size) {
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!arena->newest || size > arena->capacity - arena->used) {
        size_t usual = arena->total < LARGEST_BLOCK ? arena->total + SMALLEST_BLOCK : LARGEST_BLOCK;
        size_t capacity = size > usual ? size : usual;
        struct arena_block *block = xcalloc(1, sizeof *block + capacity);
        block->older = arena->newest;
        *arena =
            (struct arena){.newest = block, .capacity = capacity, .total = arena->total + capacity};
    }
    arena->used += size;
    return arena->newest->bytes + arena->used - size;
}

char *arena_copy(struct arena *arena, const void *bytes, size_t size) {
    char *copy = arena_allocate(arena, size + 1);
    if (size)
        memcpy(copy, bytes, size);
    return copy;
}

void arena_free(struct arena *arena) {
    for (struct arena_block *block = arena->newest, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    *arena = (struct arena){0};
}

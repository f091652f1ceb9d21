#include "perf/mappings.h"

#include "base/memory.h"
#include "base/search.h"

enum {
    BLOCK_LIMIT = 32
};

static size_t first_ending_after(const struct mappings *mappings, uint64_t address) {
    return COUNT_UP_TO(mappings->shelves.items, mappings->shelves.count, end, address);
}

const struct mapping *mappings_find(const struct mappings *mappings, uint64_t address) {
    size_t index = first_ending_after(mappings, address);
    if (index == mappings->shelves.count)
        return NULL;
    const struct mapping_block *block = mappings->shelves.items[index].block;
    const struct mapping *next =
        &block->items[COUNT_UP_TO(block->items, block->count, end, address)];
    return next->start <= address ? next : NULL;
}

static struct mapping_shelf new_shelf(const struct mapping *items, size_t count) {
    struct mapping_block *block = xcalloc(1, sizeof *block + count * sizeof *items);
    block->users = 1;
    block->count = count;
    memcpy(block->items, items, count * sizeof *items);
    return (struct mapping_shelf){items[count - 1].end, block};
}

static void release(struct mapping_block *block) {
    if (--block->users == 0)
        free(block);
}

// Fills `kept` with `added` and what it leaves of two blocks, which may be the same one.
static size_t merge(const struct mapping_block *first, struct mapping added,
                    const struct mapping_block *last, struct mapping *kept) {
    size_t count = 0;
    for (size_t at = 0; at < first->count && first->items[at].start < added.start; at++) {
        kept[count] = first->items[at];
        if (kept[count].end > added.start)
            kept[count].end = added.start;
        count++;
    }
    kept[count++] = added;
    for (size_t at = 0; at < last->count; at++) {
        struct mapping later = last->items[at];
        if (later.start < added.end) {
            later.offset += added.end - later.start;
            later.start = added.end;
        }
        if (later.start < later.end)
            kept[count++] = later;
    }
    return count;
}

void mappings_insert(struct mappings *mappings, struct mapping added) {
    size_t total = mappings->shelves.count;
    if (!total) {
        vector_push(&mappings->shelves, new_shelf(&added, 1));
        return;
    }
    vector_reserve(&mappings->shelves, total + 2);
    struct mapping_shelf *shelves = mappings->shelves.items;
    size_t first = first_ending_after(mappings, added.start);
    first -= first == total;
    size_t past = first + 1;
    while (past < total && shelves[past].block->items[0].start < added.end)
        past++;

    struct mapping kept[2 * BLOCK_LIMIT + 1];
    size_t count = merge(shelves[first].block, added, shelves[past - 1].block, kept);
    for (size_t at = first; at < past; at++)
        release(shelves[at].block);
    size_t blocks = (count + BLOCK_LIMIT - 1) / BLOCK_LIMIT;
    if (first + blocks != past)
        memmove(shelves + first + blocks, shelves + past, (total - past) * sizeof *shelves);
    mappings->shelves.count = first + blocks + (total - past);
    for (size_t at = 0; at < blocks; at++) {
        size_t from = count * at / blocks, to = count * (at + 1) / blocks;
        shelves[first + at] = new_shelf(kept + from, to - from);
    }
}

void mappings_share(struct mappings *copy, const struct mappings *original) {
    vector_each (shelf, &original->shelves) {
        shelf->block->users++;
        vector_push(&copy->shelves, *shelf);
    }
}

void mappings_free(struct mappings *mappings) {
    vector_each (shelf, &mappings->shelves)
        release(shelf->block);
    vector_free(&mappings->shelves);
}

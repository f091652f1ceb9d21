#include "profile/chain_cache.h"

#include "base/memory.h"

enum {
    LEAST_SLOTS = 1 << 10,
    MOST_SLOTS = 1 << 16,
    WAYS = 4,
};

static struct cached_chain *set_of(const struct chain_cache *cache, struct chain_digest digest) {
    return &cache->slots[digest.high & (cache->capacity - WAYS)];
}

static bool holds(const struct cached_chain *slot, struct chain_digest digest) {
    return slot->digest.low == digest.low && slot->digest.high == digest.high;
}

struct cached_chain *chain_cache_find(const struct chain_cache *cache, struct chain_digest digest,
                                      uint64_t time) {
    for (size_t way = 0; cache->slots && way < WAYS; way++) {
        struct cached_chain *slot = &set_of(cache, digest)[way];
        if (holds(slot, digest) && time >= slot->valid_from && time < slot->valid_until)
            return slot;
    }
    return NULL;
}

static struct cached_chain *store(struct chain_cache *cache, const struct cached_chain *chain) {
    struct cached_chain *set = set_of(cache, chain->digest);
    for (size_t way = WAYS - 1; way > 0; way--)
        set[way] = set[way - 1];
    set[0] = *chain;
    return set;
}

struct cached_chain *chain_cache_add(struct chain_cache *cache, struct cached_chain chain) {
    if (++cache->misses > cache->capacity / 2 && cache->capacity < MOST_SLOTS) {
        struct chain_cache old = *cache;
        cache->capacity = old.capacity ? 2 * old.capacity : LEAST_SLOTS;
        cache->slots = xcalloc(cache->capacity, sizeof *cache->slots);
        for (size_t index = 0; index < old.capacity; index++)
            if (old.slots[index].valid_until)
                store(cache, &old.slots[index]);
        free(old.slots);
    }
    return store(cache, &chain);
}

void chain_cache_free(struct chain_cache *cache) {
    free(cache->slots);
    *cache = (struct chain_cache){0};
}

// Remembers which stack a chain of callers came to, since most samples repeat one. Naming each
// frame again would miss the processor's cache three times a frame. All zeros is an empty cache.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A 128-bit hash, which is stored because the chain itself would take far more memory.
struct chain_digest {
    uint64_t low, high;
};

struct cached_chain {
    struct chain_digest digest;
    uint64_t valid_from, valid_until;
    uint32_t stack;
    // The function in which the last sample with these callers was, and the stack with it on top.
    uint32_t leaf_stack;
    uint64_t leaf_start, leaf_size;
};

struct chain_cache {
    struct cached_chain *slots;
    size_t capacity, misses;
};

// `context` stands for all else that the chain's meaning depends on.
static inline struct chain_digest chain_digest_start(uint64_t context) {
    return (struct chain_digest){context * 0x94d049bb133111eb, context};
}

static inline struct chain_digest chain_digest_extend(struct chain_digest digest, uint64_t address,
                                                      bool in_kernel) {
    uint64_t low = (digest.low ^ address) * 0x9e3779b97f4a7c15;
    uint64_t high = (digest.high + low + in_kernel) * 0xbf58476d1ce4e5b9;
    return (struct chain_digest){low ^ low >> 32, high ^ high >> 32};
}

// NULL unless the chain is known, and means the same at `time`.
struct cached_chain *chain_cache_find(const struct chain_cache *cache, struct chain_digest digest,
                                      uint64_t time);

// May push another chain out: the cache's size is bounded. The result lasts until the next call.
struct cached_chain *chain_cache_add(struct chain_cache *cache, struct cached_chain chain);

void chain_cache_free(struct chain_cache *cache);

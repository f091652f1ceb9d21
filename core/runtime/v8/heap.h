// What is known of one process, and how the objects in its heap are read.
//
// A word is a pointer to an object if its lowest bit is set, and otherwise has a small integer in
// its upper half. Addresses of objects are kept with that bit.
#pragma once

#include "base/buffer.h"
#include "base/interner.h"
#include "runtime/v8/layout.h"
#include "unwind/machine.h"
#include "unwind/reader.h"

// The caches are dropped between walks once they exceed this size. During one walk they may grow to
// twice this size.
enum {
    V8_LARGEST_CACHE = 32 << 20
};

enum {
    V8_MOST_SOURCE_READS = 32 << 10 // in one batch; enough for the longest source, twice
};

struct v8 {
    const struct v8_layout *layout;
    struct remote *live, *pages;
    bool wants_lines;
    uint64_t batch;
    uint64_t source_reads; // in this batch
    uint64_t sampled_fp;   // of the walk in progress
    uint64_t roots;        // of the walk's isolate, if the current frame has kept that register
    uint64_t script_list;  // its offset from the roots, once it is found

    // Caches, which are dropped together when they have grown too large.
    struct arena arena;
    struct interner identities;       // numbers the keys of the next two
    struct id_map scripts, functions; // by identity
    struct id_map owners;             // bytecode -> the SharedFunctionInfo that was seen to own it
    struct id_map codes, sites;       // by address
    struct id_map interpreter_calls;  // a set of return addresses

    struct interner labels; // their texts too
};

static inline struct reader v8_reader(const struct v8 *v8) {
    return (struct reader){.memory = v8->pages};
}

static inline bool v8_is_object(uint64_t word) {
    return word % WORD == 1 && word > UINT16_MAX && !(word >> 48);
}

static inline int32_t v8_integer(uint64_t word) {
    return (int32_t)(word >> 32);
}

static inline uint64_t v8_field(struct reader *reader, uint64_t object, uint64_t offset) {
    return read_word(reader, object - 1 + offset);
}

static inline uint32_t v8_field32(struct reader *reader, uint64_t object, uint64_t offset) {
    return (uint32_t)read_integer(reader, object - 1 + offset, sizeof(uint32_t));
}

static inline uint64_t v8_item(struct reader *reader, uint64_t array, uint64_t index) {
    return v8_field(reader, array, V8_ARRAY_ITEMS + index * WORD);
}

// UINT32_MAX for a word that leads to no object.
uint32_t v8_type(struct remote *memory, uint64_t word);

// The contents of an array of bytes, in `arena`. Any other word gives none.
struct v8_bytes {
    const uint8_t *bytes;
    size_t size;
};
struct v8_bytes v8_read_bytes(const struct v8 *v8, uint64_t array, struct arena *arena);

// 0 for a word that is no string.
uint32_t v8_string_length(struct remote *memory, uint64_t string);

// Reads `count` UTF-16 units, starting at index `from`. Returns the number of pieces that it read.
uint32_t v8_string_read(struct reader *reader, uint64_t string, uint32_t from, uint32_t count,
                        uint16_t *units);

// Appends the start of a string as UTF-8, and nothing for another word.
void v8_string_append(struct reader *reader, uint64_t string, struct buffer *text);

// A cursor over bytes that are fetched on demand. It reads the number encodings of .NET assemblies.
//
// A read past the end yields zeros and sets `failed`, which stays set.
#pragma once

#include "base/buffer.h"
#include "unwind/remote.h"

struct region {
    struct remote *bytes;
    uint64_t at, left;
    bool failed;
};

#define NO_REGION ((struct region){.failed = true})

// What follows the first `offset` bytes.
static inline struct region region_from(struct region region, uint64_t offset) {
    if (region.failed || offset > region.left)
        return NO_REGION;
    return (struct region){region.bytes, region.at + offset, region.left - offset, false};
}

static inline void region_skip(struct region *region, uint64_t size) {
    *region = region_from(*region, size);
}

// Takes the next `size` bytes.
static inline struct region region_split(struct region *region, uint64_t size) {
    struct region part = {region->bytes, region->at, size, false};
    region_skip(region, size);
    return region->failed ? NO_REGION : part;
}

static inline struct region region_part(struct region region, uint64_t offset, uint64_t size) {
    region_skip(&region, offset);
    return region_split(&region, size);
}

bool region_read(struct region *region, void *bytes, size_t size);

// Whether the next bytes are these, which may be 32 at most.
bool region_take_mark(struct region *region, const void *mark, size_t size);

// A little-endian number of up to 4 bytes.
uint32_t region_fixed(struct region *region, size_t size);

static inline uint32_t region_fixed_at(struct region region, uint64_t offset, size_t size) {
    region_skip(&region, offset);
    return region_fixed(&region, size);
}

// The compressed integers of ECMA-335, II.23.2.
uint32_t region_compressed(struct region *region);
int32_t region_compressed_signed(struct region *region);

// The integers of ReadyToRun's own tables.
uint32_t region_native(struct region *region);
int32_t region_native_signed(struct region *region);

// Appends the text before a NUL, which must come within some thousand bytes.
bool region_append_text(struct region region, struct buffer *out);

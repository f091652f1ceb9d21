#include "runtime/dotnet/region.h"

#include "base/compare.h"

enum {
    LONGEST_TEXT = 4096,
    TEXT_STEP = 32
};

bool region_read(struct region *region, void *bytes, size_t size) {
    struct region part = region_split(region, size);
    if (!part.failed && remote_read(part.bytes, part.at, bytes, size))
        return true;
    memset(bytes, 0, size);
    *region = NO_REGION;
    return false;
}

bool region_take_mark(struct region *region, const void *mark, size_t size) {
    char found[32];
    return size <= sizeof found && region_read(region, found, size) &&
           memcmp(found, mark, size) == 0;
}

uint32_t region_fixed(struct region *region, size_t size) {
    uint32_t value = 0;
    region_read(region, &value, size);
    return value;
}

static uint32_t take_compressed(struct region *region, unsigned *bits) {
    uint32_t value = region_fixed(region, 1);
    *bits = value < 0x80 ? 7 : value < 0xc0 ? 14 : 29;
    if (value >= 0xe0)
        *region = NO_REGION;
    for (unsigned more = *bits / 8; more; more--)
        value = value << 8 | region_fixed(region, 1);
    return region->failed ? 0 : value & ((1U << *bits) - 1);
}

uint32_t region_compressed(struct region *region) {
    unsigned bits;
    return take_compressed(region, &bits);
}

// The sign is rotated into the lowest bit.
int32_t region_compressed_signed(struct region *region) {
    unsigned bits;
    uint32_t value = take_compressed(region, &bits);
    return (int32_t)(value >> 1) - (value & 1 ? 1 << (bits - 1) : 0);
}

// The first byte has as many low ones as there are further bytes.
static uint32_t take_native(struct region *region, unsigned *bits) {
    uint32_t first = region_fixed(region, 1);
    unsigned more = (unsigned)__builtin_ctz(~first);
    *bits = more < 4 ? 7 * (more + 1) : 32;
    if (!more)
        return first >> 1;
    if (more > 4)
        *region = NO_REGION;
    uint32_t rest = region_fixed(region, more < 4 ? more : 4);
    return more < 4 ? (first | rest << 8) >> (more + 1) : rest;
}

uint32_t region_native(struct region *region) {
    unsigned bits;
    return take_native(region, &bits);
}

int32_t region_native_signed(struct region *region) {
    unsigned bits;
    uint32_t value = take_native(region, &bits);
    return (int32_t)(value << (32 - bits)) >> (32 - bits);
}

bool region_append_text(struct region region, struct buffer *out) {
    for (size_t done = 0; done < LONGEST_TEXT && region.left; done += TEXT_STEP) {
        size_t size = lesser(region.left, TEXT_STEP);
        char *text = buffer_reserve(out, size);
        if (!region_read(&region, text, size))
            return false;
        size_t length = strnlen(text, size);
        out->size += length;
        if (length < size)
            return true;
    }
    return false;
}

// From dotnet/runtime's src/coreclr/vm/debuginfostore.cpp.
#include "runtime/dotnet/bounds.h"

#include "runtime/dotnet/region.h"

// Special values of a stored IL offset. Real offsets are stored plus FIRST_IL_OFFSET.
enum {
    IN_EPILOGUE,
    IN_PROLOGUE,
    FROM_NO_IL,
    FIRST_IL_OFFSET
};

enum {
    LARGEST_MAP = 1 << 20,
    KIND_BITS = 2
};

// Replaces the size when a profiler has changed the IL. The sizes of two maps then follow.
#define HAS_SECOND_MAP UINT32_MAX

// The lowest bits of each byte come first.
struct bits {
    struct region bytes;
    uint64_t held;
    unsigned count;
};

static uint32_t take_bits(struct bits *bits, unsigned count) {
    for (; bits->count < count; bits->count += 8)
        bits->held |= (uint64_t)region_fixed(&bits->bytes, 1) << bits->count;
    uint64_t value = bits->held & ((UINT64_C(1) << count) - 1);
    bits->held >>= count;
    bits->count -= count;
    return (uint32_t)value;
}

// Three bits to a nibble, the highest first. The fourth says that more follow.
static uint32_t take_number(struct bits *bits) {
    uint32_t value = 0, nibble;
    do {
        nibble = take_bits(bits, 4);
        value = value << 3 | (nibble & 7);
    } while (nibble & 8);
    return value;
}

static struct region find_map(struct remote *memory, uint64_t address) {
    struct bits header = {.bytes = {memory, address, LARGEST_MAP, false}};
    uint32_t size = take_number(&header);
    if (size == HAS_SECOND_MAP) {
        size = take_number(&header);
        take_number(&header);
    }
    take_number(&header); // the size of the variables
    return region_split(&header.bytes, size);
}

bool bounds_find_il(struct remote *memory, uint64_t address, enum bounds_format format,
                    uint32_t native_offset, uint32_t *il_offset) {
    struct bits map = {.bytes = find_map(memory, address)};
    uint32_t count = take_number(&map), step_bits = 0, il_bits = 0, found = IN_PROLOGUE;
    if (format == BOUNDS_IN_BITS) {
        step_bits = take_number(&map) + 1;
        il_bits = take_number(&map) + 1;
        if (step_bits > 32 || il_bits > 32)
            map.bytes = NO_REGION;
        map = (struct bits){.bytes = map.bytes}; // the entries start at the next whole byte
    }
    for (uint64_t native = 0; count && !map.bytes.failed; count--) {
        uint32_t il;
        if (format == BOUNDS_IN_BITS) {
            take_bits(&map, KIND_BITS);
            native += take_bits(&map, step_bits);
            il = take_bits(&map, il_bits);
        } else {
            native += take_number(&map);
            il = take_number(&map);
            take_number(&map); // the kind
        }
        if (il == IN_PROLOGUE && !native)
            il = FIRST_IL_OFFSET;
        if (native > native_offset && found != IN_PROLOGUE)
            break;
        if (il >= FIRST_IL_OFFSET || (il != IN_EPILOGUE && native <= native_offset))
            found = il;
    }
    *il_offset = found - FIRST_IL_OFFSET;
    return !map.bytes.failed && found >= FIRST_IL_OFFSET;
}

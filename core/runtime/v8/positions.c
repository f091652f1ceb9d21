// The formats are those of src/codegen/source-position-table.cc, source-position.h and
// src/baseline/bytecode-offset-iterator.h.
#include "runtime/v8/positions.h"

#include "base/memory.h"

enum {
    OFFSET_BITS = 30,
    INLINING_BITS = 16,
    LAST_PREFIX = 1, // the first two bytecodes only widen the operands of the next
};

static uint64_t take_unsigned(struct v8_bytes *table) {
    uint64_t number = 0;
    for (unsigned shift = 0; table->size && shift < 64; shift += 7) {
        uint8_t byte = *table->bytes++;
        table->size--;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

// The lowest bit marks a place in C++. Both fields are stored plus one.
struct v8_position v8_position_unpack(uint64_t packed) {
    if (packed & 1)
        packed &= ~UINT64_C(0) << (1 + OFFSET_BITS);
    return (struct v8_position){(uint32_t)(packed >> 1) % (1U << OFFSET_BITS) - 1,
                                (uint32_t)(packed >> (1 + OFFSET_BITS)) % (1U << INLINING_BITS)};
}

// Each entry holds the changes in offset and in position since the previous entry. The lowest bits
// of the first are flags, and the lowest bit of the second is its sign. Offsets count from -1,
// which stands for the function's entry.
struct v8_position v8_position_find(const struct v8_layout *layout, struct v8_bytes table,
                                    uint64_t offset) {
    uint64_t at = 0, packed = 0;
    while (table.size) {
        at += take_unsigned(&table) >> layout->position_flags;
        if (at > offset + 1)
            break;
        uint64_t change = take_unsigned(&table);
        packed += change >> 1 ^ -(change & 1);
    }
    return v8_position_unpack(packed);
}

uint32_t v8_position_in_bytecode(struct v8 *v8, uint64_t bytecode, uint64_t offset) {
    struct reader reader = v8_reader(v8);
    if (!v8_bytecode_in(v8, bytecode) ||
        offset >= (uint32_t)v8_integer(v8_field(&reader, bytecode, V8_ARRAY_LENGTH)))
        return V8_NO_POSITION;
    uint64_t table = v8_field(&reader, bytecode, v8->layout->bytecode.positions);
    SCOPED(arena_free) struct arena passing = {0};
    return v8_position_find(v8->layout, v8_read_bytes(v8, table, &passing), offset).offset;
}

// `sizes` has the size of the code for the prologue, and then that for each bytecode.
uint32_t v8_position_in_baseline(struct v8 *v8, uint64_t bytecode, struct v8_bytes sizes,
                                 uint64_t offset) {
    const struct v8_layout *layout = v8->layout;
    struct reader reader = v8_reader(v8);
    uint64_t start = bytecode - 1 + layout->bytecode.start, at = start;
    for (uint64_t end = take_unsigned(&sizes); end <= offset && sizes.size;) {
        end += take_unsigned(&sizes);
        if (end > offset)
            return v8_position_in_bytecode(v8, bytecode, at - start);
        uint64_t operation = read_integer(&reader, at, 1), scale = 0;
        if (operation <= LAST_PREFIX) {
            scale = operation + 1;
            operation = read_integer(&reader, ++at, 1);
        }
        if (reader.failed || operation >= layout->bytecode_count)
            break;
        at += layout->bytecode_sizes[scale * layout->bytecode_count + operation];
    }
    return V8_NO_POSITION;
}

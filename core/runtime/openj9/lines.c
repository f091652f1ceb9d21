// Reads a method's line numbers. They follow its bytecodes and the optional sections that its
// modifiers list.
#include "runtime/openj9/method.h"

enum {
    HAS_HANDLERS = 0x20000,
    HAS_DEBUG_INFO = 0x40000,
    HAS_GENERIC_SIGNATURE = 0x2000000,
    HAS_MORE_MODIFIERS = 0x4000000,
    ANNOTATION_KINDS = (int32_t)0xe0000000,
    MORE_ANNOTATION_KINDS = 3,

    HANDLER_SIZE = 16,
    DEBUG_INFO_SIZE = 12,
    MOST_LINE_ENTRIES = 65536,
};

static uint64_t padded(uint64_t size) {
    return (size + 3) & ~UINT64_C(3);
}

static uint64_t find_debug_info(struct reader *reader, const struct j9_method *method) {
    uint64_t at = method->bytecodes + padded(method->bytecode_size), more = 0;
    if (method->modifiers & HAS_MORE_MODIFIERS) {
        more = read_integer(reader, at, sizeof(uint32_t));
        at += sizeof(uint32_t);
    }
    if (method->modifiers & HAS_GENERIC_SIGNATURE)
        at += sizeof(uint32_t);
    if (method->modifiers & HAS_HANDLERS)
        at += sizeof(uint32_t) + read_integer(reader, at, 2) * HANDLER_SIZE +
              read_integer(reader, at + 2, 2) * sizeof(uint32_t);
    int annotations = __builtin_popcount(method->modifiers & (uint32_t)ANNOTATION_KINDS) +
                      __builtin_popcountll(more & MORE_ANNOTATION_KINDS);
    while (annotations--)
        at += sizeof(uint32_t) + padded(read_integer(reader, at, sizeof(uint32_t)));
    bool is_inline = read_integer(reader, at, 1) & 1;
    return is_inline ? at : j9_read_relative(reader, at);
}

struct change {
    uint32_t bci;
    int32_t line;
};

static int32_t signed_bits(uint32_t value, unsigned count) {
    uint32_t sign = 1U << (count - 1);
    return (int32_t)((value & (2 * sign - 1)) ^ sign) - (int32_t)sign;
}

// An entry takes 1, 2, 3 or 5 bytes, as its first bits say.
static struct change read_change(struct reader *reader, uint64_t *at) {
    uint32_t bits = (uint32_t)read_integer(reader, (*at)++, 1);
    if (bits < 0x80)
        return (struct change){bits >> 2, (int32_t)(bits & 3)};
    if (bits < 0xc0) {
        bits = bits << 8 | (uint32_t)read_integer(reader, (*at)++, 1);
        return (struct change){bits >> 9 & 0x1f, signed_bits(bits, 9)};
    }
    uint32_t next = (uint32_t)read_integer(reader, *at, 2);
    *at += 2;
    if (bits < 0xe0) {
        bits = bits << 16 | next;
        return (struct change){bits >> 14 & 0x7f, signed_bits(bits, 14)};
    }
    *at += 2;
    return (struct change){next, (int32_t)read_integer(reader, *at - 2, 2)};
}

uint32_t j9_method_line(struct j9_vm *vm, const struct j9_method *method, int64_t bci) {
    if (!(method->modifiers & HAS_DEBUG_INFO) || bci >= method->bytecode_size)
        return 0;
    struct reader reader = j9_reader(vm);
    uint64_t info = find_debug_info(&reader, method);
    uint64_t sizes = read_integer(&reader, info + sizeof(uint32_t), sizeof(uint32_t));
    bool is_long = sizes & 1;
    uint64_t count = is_long ? sizes >> 1 : (uint16_t)sizes >> 1;
    uint64_t at = info + DEBUG_INFO_SIZE + (is_long ? sizeof(uint32_t) : 0);
    int64_t position = 0;
    uint16_t line = 0; // a long step down wraps around
    for (uint64_t index = 0; index < count && index < MOST_LINE_ENTRIES; index++) {
        struct change change = read_change(&reader, &at);
        position += change.bci;
        if (position > bci || reader.failed)
            break;
        line = (uint16_t)(line + change.line);
    }
    return reader.failed ? 0 : line;
}

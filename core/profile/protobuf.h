// Writes protocol buffers. A field's number is that in the message's .proto file.
#pragma once

#include "base/buffer.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
};

// Writes nothing for 0, which is every number's default.
static inline void put_number(struct buffer *out, unsigned field, uint64_t value) {
    if (!value)
        return;
    buffer_append_uleb128(out, field << 3 | WIRE_VARINT);
    buffer_append_uleb128(out, value);
}

// Both architectures are little-endian, as the format is.
static inline void put_fixed64(struct buffer *out, unsigned field, uint64_t value) {
    buffer_append_uleb128(out, field << 3 | WIRE_FIXED64);
    buffer_append(out, &value, sizeof value);
}

static inline void put_bytes(struct buffer *out, unsigned field, const char *bytes, size_t size) {
    buffer_append_uleb128(out, field << 3 | WIRE_BYTES);
    buffer_append_uleb128(out, size);
    buffer_append(out, bytes, size);
}

// Empties `inner`.
static inline void put_nested(struct buffer *out, unsigned field, struct buffer *inner) {
    put_bytes(out, field, buffer_text(inner), inner->size);
    inner->size = 0;
}

// Growable bytes. All zeros is an empty buffer.
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

struct buffer {
    char *bytes;
    size_t size, capacity;
};

// Makes room for `extra` more bytes and a NUL, and returns where they would go.
char *buffer_reserve(struct buffer *buffer, size_t extra);

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments);

// Drops the first `size` bytes.
void buffer_consume(struct buffer *buffer, size_t size);

// The contents with a NUL after them; valid until the buffer changes.
char *buffer_text(struct buffer *buffer);

void buffer_free(struct buffer *buffer);

static inline void buffer_append_text(struct buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

static inline void buffer_append_char(struct buffer *buffer, char byte) {
    if (buffer->size + 2 > buffer->capacity)
        buffer_reserve(buffer, 1);
    buffer->bytes[buffer->size++] = byte;
}

static inline void buffer_append_uleb128(struct buffer *buffer, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        buffer_append_char(buffer, (char)(value | 0x80));
    buffer_append_char(buffer, (char)value);
}

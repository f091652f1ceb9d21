// Names come from the target and may hold any bytes. These functions keep them text.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

// Appends one code point, which is no surrogate, as UTF-8.
void text_append_code_point(struct buffer *out, uint32_t code_point);

// Appends the character that starts at `unit`. True if it took the `next` unit too.
bool text_append_utf16(struct buffer *out, uint16_t unit, uint16_t next);

// Appends two lowercase hexadecimal digits for each byte.
void text_append_hex(struct buffer *out, const uint8_t *bytes, size_t size);

// Whether a terminal would obey a character, rather than show it: a control character, or one that
// breaks a line or changes the direction of the text.
bool text_is_control(uint32_t code_point);

// How many of the first bytes are printable ASCII other than the backslash.
size_t text_plain_size(const char *bytes, size_t size);

// Appends `bytes` for display: such characters and bad UTF-8 become \t, \n, \r or \xNN.
void text_append_printable(struct buffer *out, const char *bytes, size_t size);

// The same with backslashes doubled, so that text_unescape gives the bytes back.
void text_append_escaped(struct buffer *out, const char *bytes, size_t size);

// Undoes text_append_escaped in place.
void text_unescape(char *text);

// The value of a hexadecimal digit, or -1.
int text_hex_digit(char digit);

static inline bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

// The size of the UTF-8 byte-order mark that `text` starts with, or 0.
static inline size_t text_mark_size(const char *text) {
    return text_starts_with(text, "\ufeff") ? strlen("\ufeff") : 0;
}

static inline bool text_ends_with(const char *text, const char *suffix) {
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

static inline const char *text_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

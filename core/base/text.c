#include "base/text.h"

#include <unistr.h>

enum {
    BLOCK_SIZE = 16
};

void text_append_code_point(struct buffer *out, uint32_t code_point) {
    out->size += (size_t)u8_uctomb((uint8_t *)buffer_reserve(out, 4), code_point, 4);
}

bool text_append_utf16(struct buffer *out, uint16_t unit, uint16_t next) {
    ucs4_t character;
    int taken = u16_mbtouc(&character, (const uint16_t[]){unit, next}, 2);
    text_append_code_point(out, character);
    return taken == 2;
}

void text_append_hex(struct buffer *out, const uint8_t *bytes, size_t size) {
    for (size_t at = 0; at < size; at++)
        buffer_printf(out, "%02x", bytes[at]);
}

bool text_is_control(uint32_t code_point) {
    if (code_point < 0xa0)
        return code_point < 0x20 || code_point >= 0x7f;
    return code_point == 0x61c || code_point == 0x200e || code_point == 0x200f ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

static bool is_plain(char byte) {
    return ((uint8_t)(byte - ' ') <= '~' - ' ') & (byte != '\\');
}

// With a fixed length and no branches, the compiler looks at all the bytes at once.
static bool is_plain_block(const char *bytes) {
    uint8_t plain = 0;
    for (size_t at = 0; at < BLOCK_SIZE; at++)
        plain += is_plain(bytes[at]);
    return plain == BLOCK_SIZE;
}

size_t text_plain_size(const char *bytes, size_t size) {
    size_t at = 0;
    while (size - at >= BLOCK_SIZE && is_plain_block(bytes + at))
        at += BLOCK_SIZE;
    while (at < size && is_plain(bytes[at]))
        at++;
    return at;
}

// Length of the character at `bytes` if it is safe to show, else 0.
static size_t printable_length(const char *bytes, size_t size) {
    ucs4_t character;
    int length = u8_mbtoucr(&character, (const uint8_t *)bytes, size);
    return length > 0 && !text_is_control(character) ? (size_t)length : 0;
}

static void append_escape(struct buffer *out, char byte) {
    static const char raw[] = "\t\n\r\\", letters[] = "tnr\\";
    const char *known = memchr(raw, byte, sizeof raw - 1);
    if (known)
        buffer_printf(out, "\\%c", letters[known - raw]);
    else
        buffer_printf(out, "\\x%02x", (uint8_t)byte);
}

static void append_text(struct buffer *out, const char *bytes, size_t size, bool reversible) {
    size_t copied = 0;
    for (size_t at = 0; (at += text_plain_size(bytes + at, size - at)) < size;) {
        size_t length = printable_length(bytes + at, size - at);
        if (length && !(reversible && bytes[at] == '\\')) {
            at += length;
            continue;
        }
        buffer_append(out, bytes + copied, at - copied);
        append_escape(out, bytes[at]);
        copied = ++at;
    }
    if (copied < size)
        buffer_append(out, bytes + copied, size - copied);
}

void text_append_printable(struct buffer *out, const char *bytes, size_t size) {
    append_text(out, bytes, size, false);
}

void text_append_escaped(struct buffer *out, const char *bytes, size_t size) {
    append_text(out, bytes, size, true);
}

int text_hex_digit(char digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    int letter = digit | 0x20;
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

void text_unescape(char *text) {
    static const char letters[] = "tnr\\", raw[] = "\t\n\r\\";
    char *out = strchr(text, '\\');
    if (!out)
        return;
    for (const char *at = out; *at;) {
        const char *known = at[0] == '\\' && at[1] ? strchr(letters, at[1]) : NULL;
        if (known) {
            *out++ = raw[known - letters];
            at += 2;
        } else if (text_starts_with(at, "\\x") && text_hex_digit(at[2]) >= 0 &&
                   text_hex_digit(at[3]) >= 0) {
            *out++ = (char)(text_hex_digit(at[2]) * 16 + text_hex_digit(at[3]));
            at += 4;
        } else {
            *out++ = *at++;
        }
    }
    *out = '\0';
}

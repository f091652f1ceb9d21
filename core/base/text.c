#include "base/text.h"

static bool is_surrogate(uint32_t code_point) {
    return code_point >= 0xd800 && code_point <= 0xdfff;
}

uint32_t text_code_point(const char *bytes, size_t length) {
    if (length == 1)
        return (uint8_t)bytes[0];
    uint32_t code_point = (uint8_t)bytes[0] & (0x7fU >> length);
    for (size_t index = 1; index < length; index++)
        code_point = code_point << 6 | ((uint8_t)bytes[index] & 0x3f);
    return code_point;
}

size_t text_utf8_length(const char *bytes, size_t size) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (!size)
        return 0;
    uint8_t lead = (uint8_t)bytes[0];
    if (lead < 0x80)
        return 1;
    size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead > 0xf4 || length > size)
        return 0;
    for (size_t index = 1; index < length; index++)
        if (((uint8_t)bytes[index] & 0xc0) != 0x80)
            return 0;
    uint32_t code_point = text_code_point(bytes, length);
    bool valid = code_point >= smallest[length] && code_point <= 0x10ffff;
    return valid && !is_surrogate(code_point) ? length : 0;
}

void text_append_code_point(struct buffer *out, uint32_t code_point) {
    if (is_surrogate(code_point) || code_point > 0x10ffff)
        code_point = 0xfffd;
    if (code_point < 0x80) {
        buffer_append_char(out, (char)code_point);
        return;
    }
    int trailing = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
    buffer_append_char(out, (char)(0xff80U >> trailing | code_point >> 6 * trailing));
    while (trailing-- > 0)
        buffer_append_char(out, (char)(0x80 | (code_point >> 6 * trailing & 0x3f)));
}

bool text_append_utf16(struct buffer *out, uint16_t unit, uint16_t next) {
    bool is_pair = (unit & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00;
    text_append_code_point(out,
                           is_pair ? 0x10000 + ((unit & 0x3ffU) << 10 | (next & 0x3ffU)) : unit);
    return is_pair;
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

// Length of the character at `bytes` if it is safe to show, else 0.
static size_t printable_length(const char *bytes, size_t size) {
    size_t length = text_utf8_length(bytes, size);
    return length && !text_is_control(text_code_point(bytes, length)) ? length : 0;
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
    for (size_t at = 0; at < size;) {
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

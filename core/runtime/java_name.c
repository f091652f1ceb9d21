#include "runtime/java_name.h"

#include "base/text.h"

#define SURROGATE_SIZE 3
#define PAIR_SIZE 6

// Modified UTF-8 writes a character beyond U+FFFF as two surrogates. Returns the ten bits of the
// one at `at`, or -1. `marker` is 0xa0 for the first of a pair and 0xb0 for the second.
static int surrogate_bits(const char *at, uint8_t marker) {
    const uint8_t *bytes = (const uint8_t *)at;
    if (bytes[0] != 0xed || (bytes[1] & 0xf0) != marker || (bytes[2] & 0xc0) != 0x80)
        return -1;
    return (bytes[1] & 0x0f) << 6 | (bytes[2] & 0x3f);
}

void java_text_append(struct buffer *out, struct span text) {
    const char *copied = text.start;
    for (const char *at = text.start; text.end - at >= PAIR_SIZE;) {
        int high = surrogate_bits(at, 0xa0);
        int low = high < 0 ? -1 : surrogate_bits(at + SURROGATE_SIZE, 0xb0);
        if (low < 0) {
            at++;
            continue;
        }
        buffer_append(out, copied, (size_t)(at - copied));
        text_append_code_point(out, 0x10000 + (uint32_t)(high << 10 | low));
        copied = at += PAIR_SIZE;
    }
    buffer_append(out, copied, (size_t)(text.end - copied));
}

// A hidden class, such as a lambda's, ends in its address. Java puts a slash before that, JVMTI a
// dot and HotSpot's own tables a plus.
static bool starts_hidden_suffix(const char *at, const char *end) {
    return (*at == '/' || *at == '.' || *at == '+') && end - at > 3 && at[1] == '0' && at[2] == 'x';
}

static void append_class(struct buffer *out, struct span class_name) {
    size_t first = out->size;
    java_text_append(out, class_name);
    for (size_t at = first; at < out->size; at++) {
        if (starts_hidden_suffix(out->bytes + at, out->bytes + out->size))
            out->bytes[at] = '/';
        else if (out->bytes[at] == '/')
            out->bytes[at] = '.';
    }
}

void java_name_append_simple(struct buffer *out, struct span class_name) {
    for (const char *at = class_name.start; at < class_name.end; at++)
        if ((*at == '/' || *at == '.') && !starts_hidden_suffix(at, class_name.end))
            class_name.start = at + 1;
    append_class(out, class_name);
}

// Takes one type off the front of `descriptor`. Appends nothing if there is no whole one.
static bool append_type(struct buffer *out, struct span *descriptor) {
    static const char letters[] = "BCDFIJSZV";
    static const char *const primitives[] = {"byte", "char",  "double",  "float", "int",
                                             "long", "short", "boolean", "void"};
    size_t dimensions = 0;
    while (span_skip(descriptor, "["))
        dimensions++;
    if (span_skip(descriptor, "L")) {
        const char *end = span_find(*descriptor, ";");
        if (!end)
            return false;
        java_name_append_simple(out, (struct span){descriptor->start, end});
        descriptor->start = end + 1;
    } else {
        const char *letter =
            span_size(*descriptor) ? memchr(letters, *descriptor->start, sizeof letters - 1) : NULL;
        if (!letter)
            return false;
        buffer_append_text(out, primitives[letter - letters]);
        descriptor->start++;
    }
    for (; dimensions; dimensions--)
        buffer_append_text(out, "[]");
    return true;
}

void java_name_append_class(struct buffer *out, struct span class_name) {
    struct span element = class_name;
    size_t dimensions = 0;
    while (span_skip(&element, "["))
        dimensions++;
    if (!dimensions)
        append_class(out, class_name);
    else if (span_skip(&element, "L") && span_size(element))
        append_class(out, (struct span){element.start, element.end - 1});
    else
        append_type(out, &element);
    for (; dimensions; dimensions--)
        buffer_append_text(out, "[]");
}

const char *java_name_append(struct buffer *out, struct span class_name, struct span method,
                             struct span descriptor) {
    append_class(out, class_name);
    buffer_append_char(out, '.');
    java_text_append(out, method);
    if (!span_skip(&descriptor, "("))
        return span_size(descriptor) ? NULL : descriptor.end;
    buffer_append_char(out, '(');
    for (const char *separator = ""; !span_skip(&descriptor, ")"); separator = ", ") {
        buffer_append_text(out, separator);
        if (!append_type(out, &descriptor))
            return NULL;
    }
    buffer_append_char(out, ')');
    size_t without_result = out->size;
    bool has_result = append_type(out, &descriptor);
    out->size = without_result;
    return has_result ? descriptor.start : NULL;
}

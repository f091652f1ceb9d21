#include "symbols/lines.h"

#include "base/io.h"
#include "base/text.h"

#define READ_SIZE ((size_t)32 << 10)
#define LONGEST_LINE ((size_t)4 << 20)

struct error *line_reader_next(struct line_reader *reader, char **line) {
    struct buffer *bytes = &reader->bytes;
    *line = NULL;
    size_t searched = reader->next;
    char *end;
    while (searched == bytes->size ||
           !(end = memchr(bytes->bytes + searched, '\n', bytes->size - searched))) {
        if (reader->next)
            buffer_consume(bytes, reader->next);
        reader->next = 0;
        searched = bytes->size;
        if (searched > LONGEST_LINE)
            return error_new("limit", "line %zu is longer than %zu MiB", reader->number + 1,
                             LONGEST_LINE >> 20);
        size_t got;
        TRY(io_read_some(reader->fd, bytes, READ_SIZE, &got));
        if (!got)
            return NULL;
    }
    char *start = bytes->bytes + reader->next;
    reader->next = (size_t)(end + 1 - bytes->bytes);
    while (end > start && end[-1] == '\r')
        end--;
    *end = '\0';
    if (++reader->number == 1)
        start += text_mark_size(start);
    *line = start;
    return NULL;
}

void line_reader_free(struct line_reader *reader) {
    buffer_free(&reader->bytes);
}

const char *scan_hex(const char *text, uint64_t *value) {
    if (text[0] == '0' && (text[1] == 'x' || text[1] == 'X'))
        text += 2;
    const char *at = text;
    uint64_t sum = 0;
    for (int digit; (digit = text_hex_digit(*at)) >= 0; at++) {
        if (sum >> 60)
            return NULL;
        sum = sum << 4 | (uint64_t)digit;
    }
    *value = sum;
    return at > text ? at : NULL;
}

const char *scan_decimal(const char *text, uint64_t *value) {
    const char *at = text;
    for (*value = 0; *at >= '0' && *at <= '9'; at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *at - '0', value))
            return NULL;
    return at > text ? at : NULL;
}

// Strings are laid out in src/objects/string.h, and their types in instance-type.h.
#include "runtime/v8/heap.h"

#include "base/text.h"

enum {
    LONGEST_TEXT = 1024,
    LARGEST_TABLE = 1 << 20,
    DEEPEST_STRING = 64,

    STRING_LENGTH = 12,
    STRING_FIRST = 16, // the characters, or the first field that leads to them
    STRING_SECOND = 24,

    // The bits of a string's type.
    SHAPE = 7,
    FLAT = 0,
    JOINED = 1,
    EXTERNAL = 2,
    SLICED = 3,
    THIN = 5,
    ONE_BYTE = 8,
    UNCACHED = 16, // only C++ can say where the characters are
    FIRST_OTHER_TYPE = 128,
};

uint32_t v8_type(struct remote *memory, uint64_t word) {
    struct reader reader = {.memory = memory};
    uint64_t map = v8_is_object(word) ? v8_field(&reader, word, 0) : 0;
    if (!v8_is_object(map))
        return UINT32_MAX;
    // The memory of a dead object may point anywhere. But the map of all maps is its own map.
    uint64_t map_of_maps = v8_field(&reader, map, 0);
    if (!v8_is_object(map_of_maps) || v8_field(&reader, map_of_maps, 0) != map_of_maps)
        return UINT32_MAX;
    uint16_t type = (uint16_t)v8_field32(&reader, map, V8_MAP_TYPE);
    return reader.failed ? UINT32_MAX : type;
}

struct v8_bytes v8_read_bytes(const struct v8 *v8, uint64_t array, struct arena *arena) {
    struct reader reader = {.memory = v8->live};
    uint32_t size = (uint32_t)v8_integer(v8_field(&reader, array, V8_ARRAY_LENGTH));
    if (v8_type(v8->live, array) == UINT32_MAX || !size || size > LARGEST_TABLE ||
        arena->total / 2 > V8_LARGEST_CACHE)
        return (struct v8_bytes){0};
    uint8_t *bytes = arena_allocate(arena, size);
    bool is_read = remote_read(v8->live, array - 1 + V8_ARRAY_ITEMS, bytes, size);
    return (struct v8_bytes){bytes, is_read ? size : 0};
}

uint32_t v8_string_length(struct remote *memory, uint64_t string) {
    struct reader reader = {.memory = memory};
    bool is_string = v8_type(memory, string) < FIRST_OTHER_TYPE;
    return is_string ? v8_field32(&reader, string, STRING_LENGTH) : 0;
}

static bool read_characters(struct remote *memory, uint64_t start, uint32_t type, uint64_t from,
                            size_t count, uint16_t *units) {
    if (!(type & ONE_BYTE))
        return remote_read(memory, start + from * sizeof *units, units, count * sizeof *units);
    if (!remote_read(memory, start + from, units, count))
        return false;
    while (count-- > 0)
        units[count] = ((const uint8_t *)units)[count];
    return true;
}

// Reads the units from `from` to the end of the piece that they are in. Returns how many, or 0.
static uint32_t read_piece(struct reader *reader, uint64_t string, uint32_t from, uint32_t count,
                           uint16_t *units) {
    for (int depth = 0; depth < DEEPEST_STRING; depth++) {
        uint32_t type = v8_type(reader->memory, string);
        uint32_t length = v8_field32(reader, string, STRING_LENGTH);
        if (type >= FIRST_OTHER_TYPE || from >= length)
            return 0;
        count = count < length - from ? count : length - from;
        uint32_t shape = type & SHAPE;
        if (shape == FLAT || (shape == EXTERNAL && !(type & UNCACHED))) {
            uint64_t start =
                shape == FLAT ? string - 1 + STRING_FIRST : v8_field(reader, string, STRING_SECOND);
            return read_characters(reader->memory, start, type, from, count, units) ? count : 0;
        }
        uint64_t next = v8_field(reader, string, STRING_FIRST);
        if (shape == SLICED) {
            from += (uint32_t)v8_integer(v8_field(reader, string, STRING_SECOND));
        } else if (shape == JOINED && from >= v8_field32(reader, next, STRING_LENGTH)) {
            from -= v8_field32(reader, next, STRING_LENGTH);
            next = v8_field(reader, string, STRING_SECOND);
        } else if (shape != JOINED && shape != THIN) {
            return 0;
        }
        string = next;
    }
    return 0;
}

uint32_t v8_string_read(struct reader *reader, uint64_t string, uint32_t from, uint32_t count,
                        uint16_t *units) {
    uint32_t pieces = 0;
    for (uint32_t done = 0; done < count && !reader->failed; pieces++) {
        uint32_t more = read_piece(reader, string, from + done, count - done, units + done);
        reader->failed |= !more;
        done += more;
    }
    return pieces;
}

void v8_string_append(struct reader *reader, uint64_t string, struct buffer *text) {
    uint16_t units[LONGEST_TEXT + 1] = {0};
    uint32_t length = v8_string_length(reader->memory, string);
    v8_string_read(reader, string, 0, length < LONGEST_TEXT ? length : LONGEST_TEXT, units);
    for (size_t at = 0; units[at] && !reader->failed; at++)
        at += text_append_utf16(text, units[at], units[at + 1]);
}

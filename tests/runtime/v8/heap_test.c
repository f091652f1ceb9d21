// V8's strings and tables of positions, built here at random and read back.
#include "../../core/support.h"

#include "base/memory.h"
#include "runtime/v8/positions.h"

enum {
    ROUNDS = 2000,
    BASE = 1 << 20,
    LONGEST = 40,
};

struct heap {
    struct remote remote;
    uint64_t words[4096];
    size_t used;
    uint64_t seed;
};

static bool read_heap(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    const struct heap *heap = (const struct heap *)remote;
    if (address < BASE || address + size > BASE + heap->used * WORD)
        return false;
    memcpy(bytes, (const char *)heap->words + (address - BASE), size);
    return true;
}

static uint64_t add_bytes(struct heap *heap, const void *bytes, size_t size) {
    uint64_t address = BASE + heap->used * WORD;
    assert_true(heap->used + size / WORD < COUNT_OF(heap->words));
    memcpy(heap->words + heap->used, bytes, size);
    heap->used += (size + WORD - 1) / WORD;
    return address;
}

// The heap's first object is the map of all maps. Characters may follow a header of two words.
static uint64_t add_header(struct heap *heap, uint64_t type, uint64_t length) {
    uint64_t map = add_bytes(heap, (uint64_t[]){BASE + 1, type << 32}, 2 * WORD) + 1;
    return add_bytes(heap, (uint64_t[]){map, length << 32}, 2 * WORD) + 1;
}

static uint64_t add_linked(struct heap *heap, uint64_t type, uint64_t length, uint64_t first,
                           uint64_t second) {
    uint64_t string = add_header(heap, type, length);
    add_bytes(heap, (uint64_t[]){first, second}, 2 * WORD);
    return string;
}

// Spells units[from, to) in a shape of chance.
static uint64_t add_string(struct heap *heap, const uint16_t *units, uint32_t from, uint32_t to,
                           int depth) {
    uint32_t length = to - from, cut = (uint32_t)random_below(&heap->seed, length + 1);
    switch (depth ? random_below(&heap->seed, 5) : 0) {
    case 1: {
        uint64_t first = add_string(heap, units, from, from + cut, depth - 1);
        return add_linked(heap, 33, length, first,
                          add_string(heap, units, from + cut, to, depth - 1));
    }
    case 2:
        return add_linked(heap, 34, length, 0,
                          add_bytes(heap, units + from, length * sizeof *units));
    case 3:
        return add_linked(heap, 35, length, add_string(heap, units, 0, LONGEST, depth - 1),
                          (uint64_t)from << 32);
    case 4:
        return add_linked(heap, 37, length, add_string(heap, units, from, to, depth - 1), 0);
    default:
        break;
    }
    uint8_t narrow[LONGEST];
    bool is_narrow = true;
    for (uint32_t at = 0; at < length; at++) {
        narrow[at] = (uint8_t)units[from + at];
        is_narrow &= narrow[at] == units[from + at];
    }
    uint64_t string = add_header(heap, is_narrow ? 40 : 32, length);
    add_bytes(heap, is_narrow ? (const void *)narrow : units + from,
              is_narrow ? length : length * sizeof *units);
    return string;
}

TEST(strings_of_every_shape_read_back_and_survive_damage) {
    static struct heap heap = {.remote = {read_heap}, .seed = 19};
    for (int round = 0; round < ROUNDS; round++) {
        uint16_t units[LONGEST], read[LONGEST];
        for (size_t at = 0; at < LONGEST; at++)
            units[at] = (uint16_t)random_below(&heap.seed, round % 2 ? 0x100 : 0x10000);
        heap.used = 0;
        add_bytes(&heap, (uint64_t[]){BASE + 1, 0}, 2 * WORD);
        uint64_t string = add_string(&heap, units, 0, LONGEST, 5);
        uint32_t from = (uint32_t)random_below(&heap.seed, LONGEST);
        struct reader reader = {.memory = &heap.remote};
        v8_string_read(&reader, string, from, LONGEST - from, read);
        assert_false(reader.failed);
        assert_memory_equal(read, units + from, (LONGEST - from) * sizeof *units);
        v8_string_read(&reader, string, from + 1, LONGEST - from, read);
        assert_true(reader.failed);

        SCOPED(buffer_free) struct buffer text = {0};
        random_damage(&heap.seed, (uint8_t *)heap.words, heap.used * WORD, 4);
        v8_string_append(&(struct reader){.memory = &heap.remote}, string, &text);
    }
}

TEST(each_offset_finds_the_last_position_at_or_before_it) {
    uint64_t seed = 19;
    for (int round = 0; round < ROUNDS; round++) {
        struct v8_layout layout = {.position_flags = 1 + (uint32_t)round % 2};
        SCOPED(buffer_free) struct buffer table = {0};
        uint64_t wanted = random_below(&seed, 3000);
        struct v8_position expected = {V8_NO_POSITION, 0};
        int64_t offset = -1, packed = 0;
        for (uint64_t left = random_below(&seed, 20); left > 0; left--) {
            uint64_t step = random_below(&seed, 300);
            struct v8_position next = {(uint32_t)random_below(&seed, 1 << 29),
                                       (uint32_t)random_below(&seed, 1 << 16)};
            int64_t change =
                ((int64_t)next.inlining << 31) + 2 * ((int64_t)next.offset + 1) - packed;
            buffer_append_uleb128(&table, step << layout.position_flags | random_below(&seed, 2));
            buffer_append_uleb128(&table, (uint64_t)(change < 0 ? -2 * change - 1 : 2 * change));
            offset += (int64_t)step;
            packed += change;
            if (offset <= (int64_t)wanted)
                expected = next;
        }
        struct v8_bytes bytes = {(const uint8_t *)table.bytes, table.size};
        struct v8_position found = v8_position_find(&layout, bytes, wanted);
        assert_memory_equal(&found, &expected, sizeof found);
        if (table.size)
            random_damage(&seed, (uint8_t *)table.bytes, table.size, 4);
        assert_in_range(v8_position_find(&layout, bytes, wanted).inlining, 0, UINT16_MAX);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_of_every_shape_read_back_and_survive_damage),
        cmocka_unit_test(each_offset_finds_the_last_position_at_or_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

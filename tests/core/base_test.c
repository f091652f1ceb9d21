#include "support.h"

#include <stdio.h>

#include "base/id_index.h"
#include "base/id_map.h"
#include "base/interner.h"
#include "base/memory.h"
#include "base/search.h"
#include "base/text.h"

TEST(id_map_agrees_with_an_array) {
    enum {
        KEYS = 300
    };
    uint64_t seed = 1, expected[KEYS] = {0};
    SCOPED(id_map_free) struct id_map map = {0};
    for (int round = 0; round < 50000; round++) {
        uint64_t key = random_below(&seed, KEYS);
        expected[key] = random_below(&seed, 3);
        id_map_set(&map, key << 12, expected[key]);
        key = random_below(&seed, KEYS);
        assert_int_equal(id_map_get(&map, key << 12), expected[key]);
    }
}

static uint64_t key_at(const void *keys, uint32_t number) {
    return number * *(const uint64_t *)keys;
}

TEST(an_index_finds_items_of_any_number) {
    SCOPED(id_index_free) struct id_index index = {0};
    const uint64_t factor = 77;
    struct keyed_items items = {&factor, key_at};
    for (int round = 0; round < 2; round++)
        for (uint64_t number = 0; number < UINT32_MAX; number += 1 + number / 500)
            assert_int_equal(
                id_index_add(&index, items, number * factor, round ? 0 : (uint32_t)number), number);
}

TEST(item_interner_numbers_distinct_items_in_order) {
    SCOPED(item_interner_free) struct item_interner interner = {0};
    for (uint32_t round = 0; round < 3000; round++) {
        uint32_t item[] = {7, 7, round % 1000};
        assert_int_equal(item_interner_add(&interner, item, sizeof item), round % 1000);
        assert_memory_equal((char *)interner.entries.items + round % 1000 * sizeof item, item,
                            sizeof item);
    }
}

TEST(interner_numbers_distinct_texts_in_order) {
    SCOPED(interner_free) struct interner interner = {0};
    for (uint32_t round = 0; round < 3000; round++) {
        char text[16];
        snprintf(text, sizeof text, "%u", round % 1000);
        assert_int_equal(interner_add_text(&interner, text), round % 1000);
        assert_string_equal(interner_get(&interner, round % 1000), text);
    }
}

TEST(escaping_is_reversible_and_leaves_only_text) {
    uint64_t seed = 2;
    for (int round = 0; round < 20000; round++) {
        static const char alphabet[] = "a\\xn1\t\n\x1b\x7f\xc2\x9b\xc3\xa9\xed\xa0\x80\xf0\x9f\xff";
        char bytes[9] = {0};
        for (size_t at = 0; at < 8; at++)
            bytes[at] = alphabet[random_below(&seed, sizeof alphabet - 1)];
        SCOPED(buffer_free) struct buffer escaped = {0};
        text_append_escaped(&escaped, bytes, 8);
        assert_null(strpbrk(buffer_text(&escaped), "\t\n\x1b\x7f\xff"));
        assert_null(strstr(escaped.bytes, "\xc2\x9b"));
        text_unescape(escaped.bytes);
        assert_string_equal(escaped.bytes, bytes);
    }
}

TEST(code_points_become_utf8) {
    SCOPED(buffer_free) struct buffer text = {0};
    const uint32_t code_points[] = {'a', 0xfc, 0x20ac, 0x1f525};
    for (size_t index = 0; index < COUNT_OF(code_points); index++)
        text_append_code_point(&text, code_points[index]);
    assert_string_equal(buffer_text(&text), "aü€🔥");
}

TEST(only_a_high_and_a_low_surrogate_make_a_pair) {
    SCOPED(buffer_free) struct buffer text = {0};
    assert_true(text_append_utf16(&text, 0xd83d, 0xdd25));
    assert_false(text_append_utf16(&text, 0xd83d, 'a'));
    assert_false(text_append_utf16(&text, 0x20ac, 0xdd25));
    assert_string_equal(buffer_text(&text), "🔥\ufffd€");
}

TEST(binary_search_agrees_with_counting) {
    struct {
        uint16_t before, narrow;
        uint64_t wide;
    } items[40];
    uint64_t seed = 3, key = 0;
    for (size_t count = 0; count < COUNT_OF(items); count++) {
        for (uint64_t limit = 0; limit <= key + 1; limit++) {
            size_t expected = 0;
            for (size_t index = 0; index < count; index++)
                expected += items[index].narrow <= limit;
            assert_int_equal(COUNT_UP_TO(items, count, narrow, limit), expected);
            assert_int_equal(COUNT_UP_TO(items, count, wide, limit << 40), expected);
        }
        key += random_below(&seed, 3);
        memset(&items[count], 0xff, sizeof *items);
        items[count].narrow = (uint16_t)key;
        items[count].wide = key << 40;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(id_map_agrees_with_an_array),
        cmocka_unit_test(an_index_finds_items_of_any_number),
        cmocka_unit_test(item_interner_numbers_distinct_items_in_order),
        cmocka_unit_test(interner_numbers_distinct_texts_in_order),
        cmocka_unit_test(escaping_is_reversible_and_leaves_only_text),
        cmocka_unit_test(code_points_become_utf8),
        cmocka_unit_test(only_a_high_and_a_low_surrogate_make_a_pair),
        cmocka_unit_test(binary_search_agrees_with_counting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

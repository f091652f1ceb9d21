// The code cache here is a stand-in, laid out from OpenJ9's source.
#include "../../core/support.h"

#include "base/memory.h"
#include "runtime/openj9/headers.h"
#include "symbols/table.h"

enum {
    BASE = 0x10000,
    SIZE = 0x4000,
    FIRST = BASE + 0xfe0, // its body crosses a page
    SECOND = FIRST + 0x100,
    COLD = BASE + 0x2000,
    DATA = BASE + 0x3000,
    DATA_SIZE = 0x100,
    PID = 7,
};

static uint8_t cache[SIZE];

static struct block_of_memory memory;

static void put(uint64_t address, const void *bytes, size_t size) {
    memcpy(cache + (address - BASE), bytes, size);
}

static void put_word(uint64_t address, uint64_t word) {
    put(address, &word, sizeof word);
}

static uint64_t put_string(uint64_t address, const char *text) {
    put(address, &(uint16_t){(uint16_t)strlen(text)}, 2);
    put(address + 2, text, strlen(text));
    return address;
}

static void put_header(uint64_t address, uint32_t size, const char *mark, uint64_t metadata) {
    put(address, &size, 4);
    put(address + 4, mark, 4);
    put_word(address + 8, metadata);
}

static void compile(uint64_t block, uint32_t size, uint64_t data, const char *method) {
    put_header(block, size, "JITW", data);
    put_word(data, put_string(data + 80, "a/B"));
    put_word(data + 8, put_string(data + 96, method));
    put_word(data + 16, put_string(data + 112, "(I)V"));
    put_word(data + 24, data);
    put_word(data + 40, block + 24);
    put_word(data + 48, block + size);
    put_word(data + 64, block + size);
}

static void fill_cache(void) {
    memory = block_of_memory(BASE, memset(cache, 0, sizeof cache), sizeof cache);
    compile(FIRST, 0x100, DATA, "first");
    compile(SECOND, 0x100, DATA + DATA_SIZE, "second");
    put_header(COLD, 0x40, "JITC", DATA);
    put_word(DATA + 56, COLD + 16);
    put_word(DATA + 64, COLD + 0x40);
}

static void assert_name(uint64_t pc, const char *expected) {
    SCOPED(buffer_free) struct buffer name = {0};
    struct openj9_body body;
    bool found = openj9_find_body(&memory.remote, pc, &body, &name);
    assert_string_equal(found ? buffer_text(&name) : "none", expected);
}

TEST(names_only_what_lies_in_a_body) {
    fill_cache();
    assert_name(FIRST + 23, "none");
    assert_name(FIRST + 24, "a.B.first(int)");
    assert_name(SECOND - 1, "a.B.first(int)");
    assert_name(SECOND + 0xff, "a.B.second(int)");
    assert_name(SECOND + 0x100, "none");
    assert_name(COLD + 16, "a.B.first(int)");
    assert_name(BASE + 8, "none");
}

TEST(passes_over_a_false_mark_even_with_true_metadata) {
    fill_cache();
    put_header(FIRST + 0x40, 0x400, "JITW", DATA + DATA_SIZE - 8);
    assert_name(FIRST + 0x80, "a.B.first(int)");
    put_header(SECOND + 0x40, 0x400, "JITW", DATA);
    assert_name(SECOND + 0x80, "a.B.second(int)");
}

TEST(refuses_what_is_freed_unloaded_unfinished_or_misspelt) {
    for (int flaw = 0; flaw < 6; flaw++) {
        fill_cache();
        if (flaw == 0)
            put(FIRST + 4, "", 1);
        else if (flaw == 1)
            put_word(DATA + 24, 0);
        else if (flaw == 2)
            put_word(FIRST + 8, 0);
        else if (flaw == 3)
            put_string(DATA + 112, "(I)Vx");
        else if (flaw == 4)
            put_string(DATA + 96, "a\nb");
        else
            put_word(DATA + 48, SECOND + 1);
        assert_name(FIRST + 0x80, "none");
    }
}

static const char *name_at(struct symbol_table *table, uint64_t address, uint64_t time) {
    struct symbol_query query = {.pid = PID, .address = address, .time = time};
    struct symbol_match match = symbol_table_find(table, &query);
    return match.rival ? "ambiguous" : match.symbol ? match.symbol->name : "none";
}

TEST(a_reused_block_changes_its_name_in_time) {
    fill_cache();
    struct symbol_table *table = symbol_table_new();
    struct openj9_headers headers = {.sink = symbol_table_sink(table), .pid = PID};
    openj9_headers_visit(&headers, &memory.remote, FIRST + 0x30, 10, 15);
    compile(FIRST, 0x100, DATA, "third");
    openj9_headers_begin_batch(&headers);
    openj9_headers_visit(&headers, &memory.remote, FIRST + 0x30, 20, 25);
    compile(FIRST, 0x40, DATA, "shorter");
    openj9_headers_begin_batch(&headers);
    openj9_headers_visit(&headers, &memory.remote, FIRST + 0x30, 30, 35);

    assert_string_equal(name_at(table, FIRST + 0x30, 10), "a.B.first(int)");
    assert_string_equal(name_at(table, FIRST + 0x30, 20), "ambiguous");
    assert_string_equal(name_at(table, FIRST + 0x30, 26), "a.B.third(int)");
    assert_string_equal(name_at(table, FIRST + 0x30, 36), "a.B.shorter(int)");
    assert_string_equal(name_at(table, FIRST + 0x80, 36), "none");
    openj9_headers_free(&headers);
    symbol_table_free(table);
}

static void check_symbol(void *context, const struct symbol *symbol) {
    assert_true(symbol->start > BASE && symbol->start < symbol->end);
    for (const char *at = symbol->name; *at; at++)
        assert_true((uint8_t)*at >= ' ');
    *(unsigned *)context += symbol->kind == SYMBOL_JIT;
}

TEST(damage_gives_sane_names_or_none) {
    uint64_t seed = 9;
    unsigned named = 0;
    struct openj9_headers headers = {.sink = {check_symbol, &named}, .pid = PID};
    for (uint64_t round = 0; round < 5000; round++) {
        fill_cache();
        random_damage(&seed, cache + (DATA - BASE), DATA_SIZE + DATA_SIZE, 4);
        random_damage(&seed, cache + (FIRST - BASE), 0x120, 4);
        openj9_headers_begin_batch(&headers);
        for (int visit = 0; visit < 4; visit++)
            openj9_headers_visit(&headers, &memory.remote, FIRST + random_below(&seed, 0x220),
                                 round, round);
        for (size_t index = 1; index < headers.known.count; index++)
            assert_true(headers.known.items[index - 1].body.end <=
                        headers.known.items[index].body.start);
    }
    assert_true(named > 500);
    openj9_headers_free(&headers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_only_what_lies_in_a_body),
        cmocka_unit_test(passes_over_a_false_mark_even_with_true_metadata),
        cmocka_unit_test(refuses_what_is_freed_unloaded_unfinished_or_misspelt),
        cmocka_unit_test(a_reused_block_changes_its_name_in_time),
        cmocka_unit_test(damage_gives_sane_names_or_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

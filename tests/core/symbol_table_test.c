#include "support.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/memory.h"
#include "symbols/perf_map_writer.h"
#include "symbols/table.h"

static const char *const names[] = {"a", "b", "c"};

// `line` tells the symbols apart.
static struct symbol random_symbol(uint64_t *seed, uint32_t id) {
    struct symbol symbol = {.line = id, .start = random_below(seed, 300)};
    symbol.end = symbol.start + random_below(seed, random_below(seed, 20) ? 12 : 300);
    symbol.since = random_below(seed, 40);
    symbol.settled = symbol.since + (random_below(seed, 3) ? 0 : random_below(seed, 15));
    symbol.until = random_below(seed, 2) ? SYMBOL_FOREVER : symbol.since + random_below(seed, 30);
    symbol.name = names[random_below(seed, COUNT_OF(names))];
    symbol.pid = (uint32_t)random_below(seed, 2);
    symbol.kind = random_below(seed, 5) ? SYMBOL_JIT : SYMBOL_NATIVE;
    return symbol;
}

static bool is_candidate(const struct symbol *symbol, const struct symbol_query *query) {
    return symbol->pid == query->pid && (symbol->kind == SYMBOL_NATIVE) == query->in_elf &&
           symbol->start <= query->address && query->address < symbol->end &&
           symbol->since <= query->time && query->time < symbol->until &&
           symbol->settled >= query->not_before;
}

static const struct symbol *first_to_settle(const struct symbol *symbols, size_t count,
                                            const struct symbol_query *query, const char *except) {
    const struct symbol *first = NULL;
    for (const struct symbol *each = symbols; each < symbols + count; each++)
        if (is_candidate(each, query) && each->settled > query->time && each->name != except &&
            (!first || each->settled <= first->settled))
            first = each;
    return first;
}

static struct symbol_match scan(const struct symbol *symbols, size_t count,
                                const struct symbol_query *query) {
    struct symbol_match match = {0};
    for (const struct symbol *each = symbols; each < symbols + count; each++)
        if (is_candidate(each, query) && each->settled <= query->time &&
            (!match.symbol || each->settled >= match.symbol->settled))
            match.symbol = each;
    if (!match.symbol)
        match.symbol = first_to_settle(symbols, count, query, NULL);
    if (match.symbol)
        match.rival = first_to_settle(symbols, count, query, match.symbol->name);
    return match;
}

static uint32_t id_of(const struct symbol *symbol) {
    return symbol ? symbol->line : 0;
}

static void assert_same_answer(struct symbol_match found, struct symbol_match expected) {
    assert_int_equal(id_of(found.symbol), id_of(expected.symbol));
    assert_int_equal(id_of(found.rival), id_of(expected.rival));
}

static struct symbol_query random_query(uint64_t *seed) {
    struct symbol_query query = {.pid = (uint32_t)random_below(seed, 2)};
    query.address = random_below(seed, 320);
    query.time = random_below(seed, 60);
    query.not_before = random_below(seed, 4) ? 0 : random_below(seed, 30);
    query.in_elf = !random_below(seed, 5);
    return query;
}

TEST(answers_equal_a_plain_scan_while_symbols_arrive) {
    static struct symbol symbols[600];
    for (uint64_t round = 0; round < 30; round++) {
        uint64_t seed = round;
        struct symbol_table *table = symbol_table_new();
        for (uint32_t count = 1; count <= COUNT_OF(symbols); count++) {
            symbols[count - 1] = random_symbol(&seed, count);
            symbol_table_add(table, &symbols[count - 1]);
            while (!random_below(&seed, 2 + round % 5)) {
                struct symbol_query query = random_query(&seed);
                struct symbol_match match = symbol_table_find(table, &query);
                assert_true(match.valid_until > query.time);
                for (; query.time < match.valid_until && query.time < 80; query.time++)
                    assert_same_answer(match, scan(symbols, count, &query));
                assert_in_range(query.address, match.start, match.end - 1);
                query.time--;
                for (query.address = match.start; query.address < match.end && query.address < 400;
                     query.address++)
                    assert_same_answer(match, scan(symbols, count, &query));
            }
        }
        symbol_table_free(table);
    }
}

TEST(the_hit_symbols_alone_give_the_same_answers) {
    struct symbol_table *table = symbol_table_new(), *hits = symbol_table_new();
    uint64_t seed = 1;
    for (uint32_t id = 1; id <= 2000; id++) {
        struct symbol symbol = random_symbol(&seed, id);
        symbol_table_add(table, &symbol);
    }
    struct symbol_query queries[300];
    for (size_t at = 0; at < COUNT_OF(queries); at++) {
        queries[at] = random_query(&seed);
        symbol_table_find(table, &queries[at]);
    }
    symbol_table_each_hit(table, symbol_table_sink(hits));
    for (size_t at = 0; at < COUNT_OF(queries); at++)
        assert_same_answer(symbol_table_find(hits, &queries[at]),
                           symbol_table_find(table, &queries[at]));
    symbol_table_free(table);
    symbol_table_free(hits);
}

TEST(a_reused_address_has_the_name_of_its_time) {
    struct symbol_table *table = symbol_table_new();
    for (uint32_t id = 1; id <= 20000; id++)
        symbol_table_add(table, &(struct symbol){.start = 64,
                                                 .end = 96,
                                                 .since = id * 10UL,
                                                 .settled = id * 10UL,
                                                 .until = SYMBOL_FOREVER,
                                                 .name = "f",
                                                 .line = id,
                                                 .kind = SYMBOL_JIT});
    for (uint32_t id = 1; id < 20000; id++) {
        struct symbol_match match =
            symbol_table_find(table, &(struct symbol_query){.address = 70, .time = id * 10UL + 5});
        assert_int_equal(id_of(match.symbol), id);
        assert_int_equal(match.valid_until, id * 10UL + 10);
        assert_string_equal(match.symbol->module, "");
    }
    symbol_table_free(table);
}

static const char *name_at(struct symbol_table *table, uint64_t address, uint64_t time) {
    struct symbol_match match =
        symbol_table_find(table, &(struct symbol_query){.address = address, .time = time});
    return match.rival ? "?" : match.symbol->name;
}

// Lists are taken at 10 and 100, and code is freed from 40 to 50.
TEST(a_listed_name_does_not_hold_across_a_freeing) {
    static const struct symbol rows[] = {
        {0, 1, 0, 10, .name = "kept", .kind = SYMBOL_JIT},
        {1, 2, 0, 10, .name = "went", .kind = SYMBOL_JIT},
        {2, 3, 0, 10, .name = "old", .kind = SYMBOL_JIT},
        {4, 5, 0, 10, .name = "[stub]", .kind = SYMBOL_STUB},
        {0, UINT64_MAX, 40, 50, .name = SYMBOL_CODE_FREED, .kind = SYMBOL_UNKNOWN},
        {0, 1, 10, 100, .name = "kept", .kind = SYMBOL_JIT},
        {2, 3, 10, 100, .name = "new", .kind = SYMBOL_JIT},
        {3, 4, 10, 100, .name = "came", .kind = SYMBOL_JIT},
    };
    static const uint64_t times[] = {20, 45, 60, 110};
    static const char *const expected[][COUNT_OF(times)] = {
        {"kept", "kept", "kept", "kept"},
        {"went", "?", "?", "?"},
        {"old", "?", "new", "new"},
        {"?", "?", "came", "came"},
        {"[stub]", "[stub]", "[stub]", "[stub]"},
    };
    for (size_t address = 0; address < COUNT_OF(expected); address++) {
        for (size_t at = 0; at < COUNT_OF(times); at++) {
            struct symbol_table *table = symbol_table_new(), *hits = symbol_table_new();
            for (size_t row = 0; row < COUNT_OF(rows); row++) {
                struct symbol symbol = rows[row];
                symbol.until = SYMBOL_FOREVER;
                symbol_table_add(table, &symbol);
            }
            assert_string_equal(name_at(table, address, times[at]), expected[address][at]);
            symbol_table_each_hit(table, symbol_table_sink(hits));
            assert_string_equal(name_at(hits, address, times[at]), expected[address][at]);
            symbol_table_free(table);
            symbol_table_free(hits);
        }
    }
}

TEST(the_map_for_perf_has_no_overlaps_and_only_hit_generated_code) {
    static const struct symbol symbols[] = {
        {.start = 0x300, .end = 0x310, .name = "two\nlines", .kind = SYMBOL_STUB},
        {.start = 0x100, .end = 0x200, .name = "outer", .kind = SYMBOL_JIT},
        {.start = 0x120, .end = 0x140, .name = "inner", .kind = SYMBOL_JIT},
        {.start = 0x130, .end = 0x150, .name = "outer", .kind = SYMBOL_JIT},
        {.start = 0x1f0, .end = 0x220, .name = "next", .kind = SYMBOL_JIT},
        {.start = 0x400, .end = 0x410, .name = "main", .kind = SYMBOL_NATIVE},
        {.start = 0x500, .end = 0x510, .name = "[unknown]", .kind = SYMBOL_UNKNOWN},
    };
    struct symbol_table *table = symbol_table_new();
    for (size_t at = 0; at < COUNT_OF(symbols); at++) {
        struct symbol symbol = symbols[at];
        symbol.pid = 7;
        symbol.until = SYMBOL_FOREVER;
        symbol_table_add(table, &symbol);
        symbol_table_find(table, &(struct symbol_query){.pid = 7,
                                                        .address = symbol.start,
                                                        .in_elf = symbol.kind == SYMBOL_NATIVE});
    }
    symbol_table_add(table,
                     &(struct symbol){.pid = 8, .end = 9, .name = "idle", .kind = SYMBOL_JIT});

    char folder[] = "/tmp/jitprof-maps-XXXXXX";
    assert_non_null(mkdtemp(folder));
    SCOPED_FD int directory = open(folder, O_DIRECTORY | O_CLOEXEC);
    assert_ok(perf_map_write_all(table, directory));
    SCOPED(buffer_free) struct buffer text = {0};
    assert_ok(io_read_file(directory, "perf-7.map", 4096, &text));
    assert_int_equal(unlinkat(directory, "perf-7.map", 0), 0);
    assert_int_equal(rmdir(folder), 0);
    assert_string_equal(buffer_text(&text),
                        "100 20 outer\n120 20 [ambiguous]\n140 b0 outer\n"
                        "1f0 10 [ambiguous]\n200 20 next\n300 10 two\\nlines\n");
    assert_fails(perf_map_write_all(table, directory), "ENOENT", "perf-7.map");
    symbol_table_free(table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_equal_a_plain_scan_while_symbols_arrive),
        cmocka_unit_test(the_hit_symbols_alone_give_the_same_answers),
        cmocka_unit_test(a_reused_address_has_the_name_of_its_time),
        cmocka_unit_test(a_listed_name_does_not_hold_across_a_freeing),
        cmocka_unit_test(the_map_for_perf_has_no_overlaps_and_only_hit_generated_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

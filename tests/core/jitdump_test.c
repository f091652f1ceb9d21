#include "support.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/memory.h"
#include "runtime/runtime.h"

static const struct symbol defaults = {.pid = 7, .since = 1, .settled = 2, .until = SYMBOL_FOREVER};

static void put(struct buffer *dump, uint64_t value, size_t size) {
    buffer_append(dump, &value, size);
}

static void put_header(struct buffer *dump, uint64_t flags) {
    const uint32_t fields[] = {0x4a695444, 1, 40, 62, 0, 7, 0, 0};
    buffer_append(dump, fields, sizeof fields);
    put(dump, flags, 8);
}

static void put_record(struct buffer *dump, uint32_t type, size_t size, uint64_t stamp) {
    put(dump, type, 4);
    put(dump, 16 + size, 4);
    put(dump, stamp, 8);
}

static void put_load(struct buffer *dump, uint64_t stamp, uint64_t address, size_t size,
                     uint64_t index, const char *name) {
    const uint64_t fields[] = {0, address, address, size, index};
    put_record(dump, 0, sizeof fields + strlen(name) + 1 + size, stamp);
    buffer_append(dump, fields, sizeof fields);
    buffer_append(dump, name, strlen(name) + 1);
    memset(buffer_reserve(dump, size), 0xcc, size);
    dump->size += size;
}

static void put_move(struct buffer *dump, uint64_t stamp, uint64_t address, uint64_t index) {
    const uint64_t fields[] = {0, address, 0x1000, address, 0x10, index};
    put_record(dump, 1, sizeof fields, stamp);
    buffer_append(dump, fields, sizeof fields);
}

static void put_example(struct buffer *dump, uint64_t flags) {
    put_header(dump, flags);
    put_load(dump, 100, 0x1000, 0x10, 0, "JS:*heavy /app/burn.js:3:15");
    put_record(dump, 99, 8, 150);
    put(dump, 0, 8);
    put_load(dump, 200, 0x2000, 0x20, 1, "plain");
    put_move(dump, 300, 0x3000, 0);
    put_record(dump, 3, 0, 400);
    put_load(dump, 500, 0x4000, 0x10, 2, "after the close");
}

static const char example_rows[] = "1000-1010 100-100 heavy (burn.js:3)\n"
                                   "2000-2020 200-200 plain\n"
                                   "3000-3010 300-300 heavy (burn.js:3)\n";

static void add_row(void *rows, const struct symbol *symbol) {
    assert_true(symbol->start < symbol->end);
    assert_int_equal(symbol->pid, defaults.pid);
    buffer_printf(rows, "%lx-%lx %lu-%lu %s\n", symbol->start, symbol->end, symbol->since,
                  symbol->settled, symbol->name);
}

static void read_all(struct jitdump_reader *reader, int fd, struct buffer *rows) {
    reader->name.dialect = runtime_dialect(NULL);
    for (bool more = true; more;)
        assert_ok(jitdump_read(reader, fd, &defaults, (struct symbol_sink){add_row, rows}, &more));
}

static void expect_rows(struct jitdump_reader *reader, const struct buffer *dump,
                        const char *expected) {
    SCOPED(buffer_free) struct buffer rows = {0};
    SCOPED_FD int fd = file_holding(dump->bytes, dump->size);
    read_all(reader, fd, &rows);
    jitdump_reader_free(reader);
    assert_string_equal(buffer_text(&rows), expected);
}

TEST(a_dump_that_grows_by_single_bytes_gives_each_load_and_move_once) {
    SCOPED(buffer_free) struct buffer dump = {0};
    SCOPED(buffer_free) struct buffer rows = {0};
    SCOPED(jitdump_reader_free) struct jitdump_reader reader = {0};
    SCOPED_FD int fd = file_holding("", 0);
    put_example(&dump, 0);
    for (size_t at = 0; at < dump.size; at++) {
        assert_ok(io_write_all(fd, dump.bytes + at, 1));
        read_all(&reader, fd, &rows);
    }
    assert_string_equal(buffer_text(&rows), example_rows);
    assert_true(reader.has_ended && !reader.is_untimed && !reader.bad_records);
}

TEST(stamps_are_moved_out_of_a_time_namespace) {
    SCOPED(buffer_free) struct buffer dump = {0};
    put_header(&dump, 0);
    put_load(&dump, 100, 0x1000, 0x10, 0, "f");
    expect_rows(&(struct jitdump_reader){.clock_offset = 30}, &dump, "1000-1010 70-70 f\n");
    expect_rows(&(struct jitdump_reader){.clock_offset = -30}, &dump, "1000-1010 130-130 f\n");
}

TEST(stamps_of_another_clock_give_way_to_the_time_of_reading) {
    const struct {
        uint64_t flags, stamp;
    } cases[] = {{1, 100}, {0, 49}, {0, clock_read(CLOCK_REALTIME)}};
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        SCOPED(buffer_free) struct buffer dump = {0};
        struct jitdump_reader reader = {.not_before = 50};
        put_header(&dump, cases[at].flags);
        put_load(&dump, cases[at].stamp, 0x1000, 0x10, 0, "f");
        expect_rows(&reader, &dump, "1000-1010 1-2 f\n");
        assert_true(reader.is_untimed);
    }
}

TEST(large_code_is_skipped_and_a_move_of_unknown_code_is_counted) {
    SCOPED(buffer_free) struct buffer dump = {0};
    SCOPED(buffer_free) struct buffer rows = {0};
    SCOPED(jitdump_reader_free) struct jitdump_reader reader = {0};
    put_header(&dump, 0);
    put_load(&dump, 100, 0x1000000, 8 << 20, 0, "large");
    put_move(&dump, 150, 0x3000, 5);
    put_load(&dump, 200, 0x1000, 0x10, 1, "small");
    SCOPED_FD int fd = file_holding(dump.bytes, dump.size);
    read_all(&reader, fd, &rows);
    assert_string_equal(buffer_text(&rows),
                        "1000000-1800000 100-100 large\n1000-1010 200-200 small\n");
    assert_int_equal(reader.bad_records, 1);
    assert_in_range(reader.window.capacity, 1, 1 << 19);
}

TEST(public_dumps_have_their_known_counts) {
    SCOPED(buffer_free) struct buffer counts = {0};
    SCOPED_FD int table = open_public_data("perf/COUNTS.tsv");
    assert_ok(io_read_all(table, 1 << 20, &counts));
    unsigned files = 0;
    for (char *row = buffer_text(&counts); (row = strstr(row, "\njitdump/")); files++) {
        const char *path = ++row;
        row = strchr(row, '\t');
        *row++ = '\0';
        SCOPED(buffer_free) struct buffer rows = {0};
        SCOPED(jitdump_reader_free) struct jitdump_reader reader = {0};
        SCOPED_FD int fd = open_public_data(path);
        read_all(&reader, fd, &rows);
        assert_int_equal(reader.loads, strtoul(strchr(row, '\t'), NULL, 10));
        assert_int_equal(reader.bad_records, 0);
    }
    assert_int_equal(files, 5);
}

TEST(damaged_dumps_end_and_give_only_sound_ranges) {
    uint64_t seed = 3;
    for (int round = 0; round < 3000; round++) {
        SCOPED(buffer_free) struct buffer dump = {0};
        SCOPED(buffer_free) struct buffer rows = {0};
        SCOPED(jitdump_reader_free) struct jitdump_reader reader = {0};
        put_example(&dump, 0);
        random_damage(&seed, dump.bytes, dump.size, 1 + (unsigned)random_below(&seed, 6));
        SCOPED_FD int fd = file_holding(dump.bytes, dump.size - random_below(&seed, 150));
        read_all(&reader, fd, &rows);
        assert_in_range(reader.loads + reader.moves + reader.bad_records, 0, dump.size / 16);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dump_that_grows_by_single_bytes_gives_each_load_and_move_once),
        cmocka_unit_test(stamps_are_moved_out_of_a_time_namespace),
        cmocka_unit_test(stamps_of_another_clock_give_way_to_the_time_of_reading),
        cmocka_unit_test(large_code_is_skipped_and_a_move_of_unknown_code_is_counted),
        cmocka_unit_test(public_dumps_have_their_known_counts),
        cmocka_unit_test(damaged_dumps_end_and_give_only_sound_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

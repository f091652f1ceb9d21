#include "support.h"

#include "base/io.h"
#include "base/memory.h"
#include "symbols/inlining.h"
#include "symbols/tsv.h"

#define HEADER                                                                                     \
    "pid\tstart\tend\tsince_ns\tsettled_ns\tuntil_ns\tkind\tname\tmodule\ttier\tfile\tline\t"      \
    "inlined_calls\tinlined_ranges\tincludes_inlined\tcallers\tloaded_from\n"
#define SHORT_HEADER "pid\tstart\tend\tkind\tname\n"
#define ROWS                                                                                       \
    "7\t0x10\t0xffffffffffffffff\t1\t2\t3\tjit\ta\\tb\\n\\\\\\xff\tm\thot\tA.java\t12\t0:g;1:"     \
    "h\t4:0;9:2\ti;j\ta1 b2\t/a.jar\n"                                                             \
    "0\t0x1\t0x2\t0\t0\t\tkernel\tf\t\t\t\t\t\t\t\t\t\n"

// Reads a file and writes its symbols again, into `rows`.
static struct error *rewrite(const char *bytes, size_t size, struct buffer *rows) {
    SCOPED_FD int fd = file_holding(bytes, size);
    struct tsv_writer writer = {.fd = -1};
    struct error *error = tsv_read(fd, tsv_writer_sink(&writer));
    buffer_free(rows);
    *rows = writer.rows;
    return error;
}

static void assert_reads_as(const char *text, const char *expected) {
    SCOPED(buffer_free) struct buffer rows = {0};
    assert_ok(rewrite(text, strlen(text), &rows));
    assert_string_equal(buffer_text(&rows), expected);
}

static void assert_refused(const char *text, const char *words) {
    SCOPED(buffer_free) struct buffer rows = {0};
    assert_fails(rewrite(text, strlen(text), &rows), "malformed", words);
}

TEST(every_field_survives_writing_and_reading) {
    SCOPED_FD int fd = file_holding("", 0);
    SCOPED(tsv_writer_free) struct tsv_writer writer = {.fd = fd};
    struct symbol_sink sink = tsv_writer_sink(&writer);
    const struct inlined_call calls[] = {{"g", 0, 1}, {"h", 1, 2}};
    const struct inlined_range ranges[] = {{4, 0}, {9, 2}};
    const struct inlining inlining = {calls, ranges, 2, 2};
    tsv_writer_add_header(&writer);
    sink.add(sink.context,
             &(struct symbol){0x10, UINT64_MAX, 1, 2, 3, "a\tb\n\\\xff", "m", "hot", "A.java",
                              &inlining, "i;j", "a1 b2", 12, 7, SYMBOL_JIT, "/a.jar"});
    sink.add(
        sink.context,
        &(struct symbol){
            .start = 1, .end = 2, .until = SYMBOL_FOREVER, .name = "f", .kind = SYMBOL_KERNEL});
    assert_ok(tsv_writer_flush(&writer));
    SCOPED(buffer_free) struct buffer text = {0};
    lseek(fd, 0, SEEK_SET);
    assert_ok(io_read_all(fd, 4096, &text));
    assert_string_equal(buffer_text(&text), HEADER ROWS);
    assert_reads_as(HEADER ROWS, ROWS);
}

TEST(columns_are_read_by_name_in_any_ordinary_spelling) {
    assert_reads_as("\xef\xbb\xbfName\tlater\tkind\tend\tstart\tpid\tsince_ns\r\n\r\n"
                    "f\t?\tJIT\t0X2F\t1a\t5\t9\r\n\t\t\n",
                    "5\t0x1a\t0x2f\t9\t9\t\tjit\tf\t\t\t\t\t\t\t\t\t\n");
}

TEST(a_row_cut_off_by_a_crash_is_left_out) {
    assert_reads_as(HEADER ROWS "0\t0x1\t0x2\t0\t0\t\tkernel\tha", ROWS);
    assert_reads_as("pid\tsta", "");
}

TEST(errors_name_the_line_and_the_column) {
    assert_refused("pid,start\n", "line 1: the header has no column pid");
    assert_refused(SHORT_HEADER "\n1\tzz\t2\tjit\tf\n", "line 3: start is not");
    assert_refused(SHORT_HEADER "4294967296\t1\t2\tjit\tf\n", "line 2: pid is too large");
    assert_refused(SHORT_HEADER "1\t3\t2\tjit\tf\n", "line 2: end lies before start");
    assert_refused(SHORT_HEADER "1\t1\t2\twhat\tf\n", "line 2: kind");
    assert_refused(SHORT_HEADER "1\t1\t2\tjit\n", "line 2: the row ends before name");
    assert_refused(SHORT_HEADER "1\t1\t2\tjit\tf\tg\n", "line 2: the row has more fields");
}

TEST(an_endless_line_is_refused) {
    SCOPED_FD int fd = file_holding("", 0);
    assert_int_equal(ftruncate(fd, 1 << 30), 0);
    assert_fails(tsv_read(fd, (struct symbol_sink){0}), "limit", "line 1 is longer");
}

TEST(a_write_that_failed_in_the_sink_is_reported) {
    SCOPED(tsv_writer_free) struct tsv_writer writer = {.fd = -1};
    struct symbol_sink sink = tsv_writer_sink(&writer);
    while (!writer.failure)
        sink.add(sink.context, &(struct symbol){.name = "f"});
    assert_fails(tsv_writer_flush(&writer), "EBADF", "");
}

TEST(whatever_is_read_from_a_damaged_file_can_be_read_again) {
    SCOPED(buffer_free) struct buffer rows = {0}, again = {0};
    for (uint64_t round = 0; round < 3000; round++) {
        char text[] = HEADER ROWS ROWS;
        uint64_t seed = round;
        random_damage(&seed, text, sizeof text - 1, 2);
        error_free(rewrite(text, sizeof text - 1, &rows));
        again.size = 0;
        buffer_printf(&again, HEADER "%s", buffer_text(&rows));
        assert_reads_as(buffer_text(&again), buffer_text(&rows));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_survives_writing_and_reading),
        cmocka_unit_test(columns_are_read_by_name_in_any_ordinary_spelling),
        cmocka_unit_test(a_row_cut_off_by_a_crash_is_left_out),
        cmocka_unit_test(errors_name_the_line_and_the_column),
        cmocka_unit_test(an_endless_line_is_refused),
        cmocka_unit_test(a_write_that_failed_in_the_sink_is_reported),
        cmocka_unit_test(whatever_is_read_from_a_damaged_file_can_be_read_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

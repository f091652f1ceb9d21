// Streams are built from the agent's own structs, whose fields the parser reads one by one.
#include "runtime/hotspot/agent_stream.h"

#include "../../core/support.h"
#include "base/io.h"
#include "base/memory.h"
#include "runtime/hotspot/agent/stream.h"
#include "symbols/table.h"
#include "symbols/tsv.h"

#define SECOND UINT64_C(1000000000)
#define CLOCK_OFFSET (-7 * (int64_t)SECOND)

enum {
    PID = 42,
    CODE = 0x1000,
    OUTER = 0x100,
    MIDDLE = 0x108,
    INNER = 0x110,
};

static void add(struct buffer *out, struct stream_record record, const void *rest, size_t size) {
    record.size = (uint32_t)(sizeof record + size);
    record.time = record.time * SECOND + (uint64_t)CLOCK_OFFSET;
    buffer_append(out, &record, sizeof record);
    buffer_append(out, rest, size);
}

#define ADD_METHOD(out, id, texts)                                                                 \
    add(out, (struct stream_record){.type = STREAM_METHOD, .method = (id)}, texts, sizeof(texts))

static struct buffer example(void) {
    struct buffer out = {0};
    struct stream_header header = {STREAM_MAGIC, CLOCK_OFFSET, STREAM_FOLLOWING};
    buffer_append(&out, &header, sizeof header);
    ADD_METHOD(&out, OUTER, "La/B;\0outer\0(I)V");
    ADD_METHOD(&out, MIDDLE, "La/B;\0mid\tdle\0()V");
    ADD_METHOD(&out, INNER, "La/C;\0inner\0([Ljava/lang/String;)J");
    struct {
        struct stream_site own, both;
        uint64_t calls[2];
        struct stream_site middle;
    } sites = {{0x10, 0, 0}, {0x20, 0, 2}, {MIDDLE, INNER}, {0x30, 1, 0}};
    add(&out, (struct stream_record){0, STREAM_LOAD, true, 10, OUTER, CODE, 0x40}, &sites,
        sizeof sites);
    add(&out, (struct stream_record){0, STREAM_STUB, true, 10, 0, 0x9000, 8}, "call_stub", 10);
    add(&out, (struct stream_record){0, STREAM_UNLOAD, false, 15, INNER, CODE, 0}, "", 0);
    add(&out, (struct stream_record){0, STREAM_UNLOAD, false, 20, OUTER, CODE, 0}, "", 0);
    add(&out, (struct stream_record){0, STREAM_LOAD, false, 30, INNER, CODE, 0x20}, "", 0);
    return out;
}

static struct symbol_table *load_rows(struct tsv_writer *writer) {
    struct symbol_table *table = symbol_table_new();
    assert_ok(tsv_writer_flush(writer));
    assert_int_equal(lseek(writer->fd, 0, SEEK_SET), 0);
    assert_ok(tsv_read(writer->fd, symbol_table_sink(table)));
    close(writer->fd);
    tsv_writer_free(writer);
    return table;
}

// By way of the log of names, as in a capture.
static struct symbol_table *parse(const struct buffer *stream, size_t piece, uint64_t *bad) {
    struct agent_stream_parser parser = {0};
    struct tsv_writer writer = {.fd = file_holding("", 0)};
    tsv_writer_add_header(&writer);
    for (size_t at = 0; at < stream->size; at += piece)
        agent_stream_feed(&parser, stream->bytes + at,
                          piece < stream->size - at ? piece : stream->size - at, PID,
                          tsv_writer_sink(&writer));
    *bad = parser.bad_records;
    agent_stream_parser_free(&parser);
    return load_rows(&writer);
}

// Innermost first.
static const char *frames_at(struct symbol_table *table, uint64_t address, double second,
                             struct buffer *text) {
    struct symbol_query query = {.pid = PID, .address = address, .time = (uint64_t)(second * 1e9)};
    struct symbol_match match = symbol_table_find(table, &query);
    if (!match.symbol || match.rival)
        return match.rival ? "ambiguous" : "";
    text->size = 0;
    const struct inlining *inlining = match.symbol->inlining;
    for (const struct inlined_call *call = inlining_find(inlining, address - match.symbol->start);
         call; call = inlining_caller(inlining, call))
        buffer_printf(text, "%s < ", call->name);
    buffer_append_text(text, match.symbol->name);
    return buffer_text(text);
}

static void expect_example(struct symbol_table *table) {
    SCOPED(buffer_free) struct buffer text = {0};
    assert_string_equal(frames_at(table, CODE + 0x0f, 1, &text), "a.B.outer(int)");
    assert_string_equal(frames_at(table, CODE + 0x10, 11, &text),
                        "a.C.inner(String[]) < a.B.mid\tdle() < a.B.outer(int)");
    assert_string_equal(frames_at(table, CODE + 0x2f, 11, &text),
                        "a.B.mid\tdle() < a.B.outer(int)");
    assert_string_equal(frames_at(table, CODE + 0x30, 19, &text), "a.B.outer(int)");
    assert_string_equal(frames_at(table, CODE, 20, &text), "");
    assert_string_equal(frames_at(table, CODE, 29.5, &text), "");
    assert_string_equal(frames_at(table, CODE, 29.95, &text), "a.C.inner(String[])");
    assert_string_equal(frames_at(table, CODE + 0x10, 31, &text), "a.C.inner(String[])");
    assert_string_equal(frames_at(table, CODE + 0x20, 31, &text), "");
    assert_string_equal(frames_at(table, 0x9000, 11, &text), "[call_stub]");
}

TEST(names_follow_loads_and_unloads_in_pieces_of_any_size) {
    SCOPED(buffer_free) struct buffer stream = example();
    for (size_t piece = 1; piece <= stream.size; piece += 3) {
        uint64_t bad;
        struct symbol_table *table = parse(&stream, piece, &bad);
        assert_int_equal(bad, 0);
        expect_example(table);

        struct tsv_writer writer = {.fd = file_holding("", 0)};
        tsv_writer_add_header(&writer);
        symbol_table_each_hit(table, tsv_writer_sink(&writer));
        symbol_table_free(table);
        table = load_rows(&writer);
        expect_example(table);
        symbol_table_free(table);
    }
}

TEST(a_damaged_stream_still_gives_a_log_that_can_be_read) {
    uint64_t seed = 1, noticed = 0;
    SCOPED(buffer_free) struct buffer text = {0};
    for (int round = 0; round < 5000; round++) {
        SCOPED(buffer_free) struct buffer stream = example();
        random_damage(&seed, stream.bytes, stream.size, 1 + (unsigned)random_below(&seed, 4));
        uint64_t bad;
        struct symbol_table *table = parse(&stream, 1 + random_below(&seed, stream.size), &bad);
        frames_at(table, CODE + random_below(&seed, 0x40), 11, &text);
        symbol_table_free(table);
        noticed += bad > 0;
    }
    assert_in_range(noticed, 1000, 4999);
}

TEST(inlined_calls_that_are_no_tree_are_refused) {
    static const char *const fields[] = {"1:a\t4:1", "0:a\t4:2", "0:a\t4:1;4:0", "a\t", "0:a\t4"};
    for (size_t at = 0; at < COUNT_OF(fields); at++) {
        SCOPED(buffer_free) struct buffer text = {0};
        buffer_printf(&text,
                      "pid\tstart\tend\tkind\tname\tinlined_calls\tinlined_ranges\n"
                      "1\t0\t9\tjit\tf\t%s\n",
                      fields[at]);
        SCOPED_FD int fd = file_holding(text.bytes, text.size);
        struct symbol_table *table = symbol_table_new();
        assert_fails(tsv_read(fd, symbol_table_sink(table)), "malformed", "inlined_calls");
        symbol_table_free(table);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_follow_loads_and_unloads_in_pieces_of_any_size),
        cmocka_unit_test(a_damaged_stream_still_gives_a_log_that_can_be_read),
        cmocka_unit_test(inlined_calls_that_are_no_tree_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

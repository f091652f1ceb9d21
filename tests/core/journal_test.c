#include "support.h"

#include "base/io.h"
#include "base/memory.h"
#include "perf/journal.h"
#include "perf/tasks.h"
#include "profile/folded.h"
#include "profile/load.h"
#include "profile/totals.h"

#define USER ((uint64_t)PERF_CONTEXT_USER)

enum {
    PID = 40,
    CHILD = 41,
    CODE = 0x10000,
    JIT = 0x20000
};

static void add_mmap(struct journal *journal, uint64_t time, uint64_t start, const char *path) {
    journal_add(journal,
                &(struct record){.type = PERF_RECORD_MMAP2,
                                 .pid = PID,
                                 .tid = PID,
                                 .time = time,
                                 .mmap = {.start = start, .length = 0x1000, .path = path}});
}

static void add_comm(struct journal *journal, uint64_t time, const char *name, uint16_t misc) {
    journal_add(journal, &(struct record){.type = PERF_RECORD_COMM,
                                          .misc = misc,
                                          .pid = PID,
                                          .tid = PID,
                                          .time = time,
                                          .comm = name});
}

static void add_sample(struct journal *journal, uint64_t time, uint32_t pid, uint64_t leaf) {
    const uint64_t chain[] = {USER, leaf, CODE + 0x20, USER};
    journal_add(
        journal,
        &(struct record){
            .type = PERF_RECORD_SAMPLE,
            .misc = PERF_RECORD_MISC_USER,
            .pid = pid,
            .tid = pid,
            .time = time,
            .sample = {.ip = leaf, .period = 10, .chain = chain, .chain_length = COUNT_OF(chain)}});
}

// One JIT address holds two methods in turn, a library is replaced, and the process execs.
static struct buffer recorded_journal(void) {
    SCOPED_FD int fd = file_holding("", 0);
    SCOPED(journal_free) struct journal journal;
    assert_ok(journal_start(&journal, fd, &(struct perf_event_attr){.freq = 1}));
    add_comm(&journal, 1, "first", 0);
    add_mmap(&journal, 1, CODE, "/bin/first");
    add_mmap(&journal, 1, JIT, "/memfd:code (deleted)");
    add_mmap(&journal, 1, JIT, RECORD_ANONYMOUS_PATH);
    add_sample(&journal, 10, PID, JIT);
    add_sample(&journal, 25, PID, JIT);
    add_sample(&journal, 40, PID, JIT);
    add_sample(&journal, 41, PID, JIT + 0x100);
    journal_add(&journal, &(struct record){.type = PERF_RECORD_FORK,
                                           .pid = CHILD,
                                           .tid = CHILD,
                                           .time = 45,
                                           .parent = {PID, PID}});
    add_sample(&journal, 46, CHILD, CODE + 0x10);
    add_mmap(&journal, 50, CODE, "/bin/second");
    add_sample(&journal, 51, PID, JIT);
    add_comm(&journal, 60, "third", PERF_RECORD_MISC_COMM_EXEC);
    add_mmap(&journal, 61, JIT, RECORD_ANONYMOUS_PATH);
    add_sample(&journal, 62, PID, JIT);
    assert_ok(journal_flush(&journal));

    struct buffer bytes = {0};
    lseek(fd, 0, SEEK_SET);
    assert_ok(io_read_all(fd, 1 << 20, &bytes));
    return bytes;
}

static struct error *fold(const struct buffer *journal, struct buffer *folded,
                          uint64_t *bracket_weight) {
    static const struct symbol symbols[] = {
        // Ends at the return address, which must therefore be looked up one byte earlier.
        {CODE, CODE + 0x20, 1, 1, SYMBOL_FOREVER, "main", .pid = PID, .kind = SYMBOL_NATIVE},
        {JIT, JIT + 16, 0, 1, SYMBOL_FOREVER, "old", .pid = PID, .kind = SYMBOL_JIT},
        {JIT, JIT + 16, 20, 30, SYMBOL_FOREVER, "new;er", .pid = PID, .kind = SYMBOL_JIT},
    };
    struct symbol_table *table = symbol_table_new();
    for (size_t index = 0; index < COUNT_OF(symbols); index++)
        symbol_table_add(table, &symbols[index]);
    SCOPED_FD int input = file_holding(journal->bytes, journal->size);
    SCOPED_FD int output = file_holding("", 0);
    struct profile *profile = profile_new();
    struct load_request request = {
        .fd = input, .symbols = table, .bracket_from = 25, .bracket_to = 41};
    struct error *error = profile_load(profile, &request);
    *bracket_weight = profile->bracket_weight;
    assert_ok(profile_write_folded(profile, output, 0));
    lseek(output, 0, SEEK_SET);
    assert_ok(io_read_all(output, 1 << 24, folded));
    assert_true(profile_totals(profile).rooted.count <= 7);
    profile_free(profile);
    symbol_table_free(table);
    return error;
}

TEST(each_sample_gets_the_name_of_its_own_process_and_time) {
    SCOPED(buffer_free) struct buffer journal = recorded_journal();
    SCOPED(buffer_free) struct buffer folded = {0};
    uint64_t bracket_weight;
    assert_ok(fold(&journal, &folded, &bracket_weight));
    assert_string_equal(buffer_text(&folded), "first;main;old 1\n"
                                              "first;main;[ambiguous] 1\n"
                                              "first;main;new:er 1\n"
                                              "first;main;[unknown memfd:code+0x100] 1\n"
                                              "first;[unknown first+0x1f];[unknown first+0x10] 1\n"
                                              "first;[unknown second+0x1f];new:er 1\n"
                                              "third;[unknown];[unknown JIT code] 1\n");
    assert_int_equal(bracket_weight, 30);
}

TEST(a_damaged_journal_is_read_or_refused) {
    SCOPED(buffer_free) struct buffer whole = recorded_journal();
    uint64_t seed = 7;
    unsigned refused = 0;
    for (int round = 0; round < 3000; round++) {
        SCOPED(buffer_free) struct buffer damaged = {0};
        SCOPED(buffer_free) struct buffer folded = {0};
        buffer_append(&damaged, whole.bytes,
                      round % 8 ? whole.size : random_below(&seed, whole.size));
        random_damage(&seed, damaged.bytes, damaged.size, 1 + (unsigned)random_below(&seed, 4));
        struct error *error = fold(&damaged, &folded, &(uint64_t){0});
        refused += error != NULL;
        error_free(error);
    }
    assert_in_range(refused, 300, 2900);
}

TEST(mappings_replace_one_another_as_mmap_does) {
    enum {
        PAGES = 64
    };
    uint64_t seed = 11, expected[PAGES] = {0}; // each page's file offset + 1
    SCOPED(tasks_free) struct tasks tasks = {0};
    for (uint64_t time = 1; time < 2000; time++) {
        uint64_t start = random_below(&seed, PAGES),
                 length = 1 + random_below(&seed, PAGES - start) / 3;
        tasks_apply(&tasks,
                    &(struct record){.type = PERF_RECORD_MMAP2,
                                     .pid = PID,
                                     .time = time,
                                     .mmap = {start, length, time * PAGES, .path = "/lib"}});
        for (uint64_t page = 0; page < PAGES; page++) {
            if (page >= start && page < start + length)
                expected[page] = time * PAGES + page - start + 1;
            const struct mapping *found = process_mapping(tasks_process(&tasks, PID), page);
            assert_int_equal(found ? found->offset + page - found->start + 1 : 0, expected[page]);
        }
    }
}

TEST(a_process_whose_second_thread_called_exec_ends_with_one_exit) {
    SCOPED(tasks_free) struct tasks tasks = {0};
    const struct record records[] = {
        {PERF_RECORD_COMM, .pid = PID, .tid = PID, .time = 1, .comm = "before"},
        {PERF_RECORD_FORK, .pid = PID, .tid = PID + 1, .time = 2, .parent = {PID, PID}},
        {PERF_RECORD_EXIT, .pid = PID, .tid = PID, .time = 3},
        {PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, .pid = PID, .tid = PID, .time = 4,
         .comm = "after"},
        {PERF_RECORD_EXIT, .pid = PID, .tid = PID, .time = 5},
    };
    const size_t running[] = {1, 2, 1, 1, 0};
    for (size_t index = 0; index < COUNT_OF(records); index++) {
        tasks_apply(&tasks, &records[index]);
        assert_int_equal(tasks.running_threads, running[index]);
        assert_int_equal(tasks_process(&tasks, PID)->running_threads, running[index]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_sample_gets_the_name_of_its_own_process_and_time),
        cmocka_unit_test(a_damaged_journal_is_read_or_refused),
        cmocka_unit_test(mappings_replace_one_another_as_mmap_does),
        cmocka_unit_test(a_process_whose_second_thread_called_exec_ends_with_one_exit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Classes of waits and their clipping, on made-up profiles.
#include "support.h"

#include <string.h>

#include "base/memory.h"
#include "profile/groups.h"
#include "profile/select.h"
#include "profile/waits.h"

#define SECOND UINT64_C(1000000000)

// Takes "thread;root;…;leaf". A name with a dot is generated code, and "libjvm" is HotSpot's own.
static uint32_t add_entry(struct profile *profile, const char *line) {
    SCOPED_FREE char *copy = xstrdup(line);
    char *rest = copy;
    struct profile_entry entry = {.thread = profile_add_thread(profile, 1, 1, strsep(&rest, ";"))};
    for (const char *name; (name = strsep(&rest, ";"));) {
        enum symbol_kind kind = strchr(name, '.') ? SYMBOL_JIT : SYMBOL_NATIVE;
        struct symbol symbol = {.name = name, .kind = *name == '[' ? SYMBOL_MARKER : kind};
        if (strcmp(name, "libjvm") == 0)
            symbol.module = "libjvm.so";
        entry.stack =
            stack_tree_extend(&profile->tree, entry.stack, profile_add_frame(profile, &symbol));
    }
    return profile_add_entry(profile, entry);
}

static void expect(enum profile_measure measure, const char *line, const char *class,
                   const char *caller) {
    struct profile *profile = profile_new();
    profile->measure = measure;
    uint32_t entry = add_entry(profile, line);
    struct wait_reader reader = wait_reader_of(profile);
    struct wait_reading reading = wait_read(&reader, &profile->entries.items[entry]);
    assert_string_equal(WAIT_CLASS_NAMES[reading.class], class);
    uint32_t function = profile_leaf(profile, reading.caller)->function;
    assert_string_equal(profile_function(profile, function)->name, caller);
    wait_reader_free(&reader);
    profile_free(profile);
}

TEST(the_outermost_frame_with_a_rule_decides) {
    expect(MEASURE_WAITS, "t;main;pay;___pthread_mutex_lock;__lll_lock_wait", "lock", "pay");
    expect(MEASURE_WAITS, "t;main;pay;pthread_cond_wait;__lll_lock_wait", "other", "pay");
    expect(MEASURE_WAITS,
           "t;a.Shop.pay():7;java.util.concurrent.LinkedBlockingQueue.put(Object):3;"
           "java.util.concurrent.locks.ReentrantLock.lockInterruptibly():9;pthread_cond_wait",
           "lock", "a.Shop.pay():7");
    expect(MEASURE_WAITS,
           "t;a.Pool.run();java.util.concurrent.ThreadPoolExecutor.getTask();"
           "java.util.concurrent.locks.ReentrantLock.lockInterruptibly();pthread_cond_wait",
           "idle", "a.Pool.run()");
    expect(MEASURE_WAITS, "t;a.Shop.pay();objectMonitorEnterBlocking;omrthread_monitor_wait_timed",
           "lock", "a.Shop.pay()");
}

static void expect_activity(enum profile_measure measure, const char *line, const char *activity) {
    struct profile *profile = profile_new();
    profile->measure = measure;
    add_entry(profile, line);
    SCOPED(groups_free) struct groups groups = {0};
    profile_group(profile, GROUP_BY_ACTIVITY, &groups);
    assert_string_equal(groups.rows.items[0].key.name, activity);
    profile_free(profile);
}

TEST(a_wait_counts_for_the_activity_of_whoever_waits) {
    expect_activity(MEASURE_WAITS, "t;a.Shop.pay();libjvm;pthread_mutex_lock", "application");
    expect_activity(MEASURE_WAITS, "t;libjvm;libjvm", "runtime");
    expect_activity(MEASURE_WAITS, "GC Thread#0;libjvm;sem_wait", "idle");
    expect_activity(MEASURE_WAITS, "t;[no stack]", "unknown");
    expect_activity(MEASURE_WALL, "t;[no stack];[blocked]", "unknown");
    expect_activity(MEASURE_WALL, "GC Thread#0;libjvm;[waiting for a CPU]", "gc");
    expect_activity(MEASURE_WALL, "t;a.Shop.pay();libjvm", "runtime");
    expect_activity(MEASURE_MOMENTS, "t;[no stack]", "unknown");
    expect_activity(MEASURE_MOMENTS, "t;[truncated];a.Shop.pay()", "application");
}

TEST(a_loop_is_idle_only_where_it_waits_itself) {
    expect(MEASURE_WAITS, "t;a.B.c();java.util.TimerThread.mainLoop();java.lang.Object.wait(long)",
           "idle", "a.B.c()");
    expect(MEASURE_WAITS,
           "t;java.util.TimerThread.mainLoop();a.Task.run();java.lang.Object.wait(long)", "other",
           "a.Task.run()");
}

TEST(a_service_thread_that_is_stuck_is_not_idle) {
    expect(MEASURE_WAITS, "Finalizer;[no stack]", "idle", "[no stack]");
    expect(MEASURE_WAITS, "Finalizer;a.B.finalize();pthread_mutex_lock", "lock", "a.B.finalize()");
    expect(MEASURE_WALL, ".NET EventPipe;[broken];[blocked in poll: socket]", "idle", "[broken]");
    expect(MEASURE_WALL, "GC Thread#0;mark;[blocked: disk]", "disk", "mark");
}

TEST(markers_say_what_names_cannot) {
    expect(MEASURE_WALL, "t;a.B.c();java.lang.Thread.sleep(long)", "running", "a.B.c()");
    expect(MEASURE_WALL, "t;main;pay;[throttled]", "throttled", "pay");
    expect(MEASURE_WALL, "t;a.B.c();java.lang.Thread.sleep(long);[waiting for a CPU]",
           "waiting for a CPU", "a.B.c()");
    expect(MEASURE_WALL, "t;main;ask;[blocked in read: socket]", "socket", "ask");
    expect(MEASURE_WALL, "t;main;ask;poll;[blocked in poll: pipe]", "other", "ask");
    expect(MEASURE_WALL, "t;main;serve;[blocked in accept4: socket]", "idle", "serve");
    expect(MEASURE_LOCKS, "t;a.B.c();pthread_cond_wait;[lock a.B];[held by u]", "lock", "a.B.c()");
    expect(MEASURE_LOCKS, "t;a.B.c();java.lang.Object.wait();pthread_cond_wait;[lock a.B]", "other",
           "a.B.c()");
}

TEST(a_lock_profile_keeps_locks_and_weighs_what_it_cannot_judge) {
    struct profile *profile = profile_new();
    *profile = (struct profile){.measure = MEASURE_LOCKS, .timeline = timeline_new(0), .lost = 7};
    const char *const lines[] = {"t;main;usleep", "t;main;pthread_mutex_lock", "t;[no stack]",
                                 "VM Thread;[no stack]"};
    for (size_t index = 0; index < COUNT_OF(lines); index++) {
        uint32_t entry = add_entry(profile, lines[index]);
        profile_entry_absorb(&profile->entries.items[entry], profile_entry_of_sample(1 << index));
        profile_keep_sample(profile, (struct profile_sample){SECOND, 1 << index, entry});
    }
    profile_keep_lock_waits(profile);
    assert_int_equal(profile->entries.count, 1);
    assert_int_equal(profile->entries.items[0].weight, 2);
    assert_int_equal(profile->timeline.cells.count, 1);
    assert_int_equal(profile->timeline.cells.items[0].entry, 0);
    assert_int_equal(profile->timeline.cells.items[0].weight, 2);
    assert_int_equal(profile->unread_weight, 4);
    assert_int_equal(profile->lost, 7);
    profile_free(profile);
}

static uint64_t weight_between(const struct profile *profile, uint64_t from, uint64_t to) {
    struct profile *part = profile_new();
    profile_add_selection(part, profile,
                          &(struct selection){.by_time = true, .from = from, .to = to});
    uint64_t weight = part->entries.count ? part->entries.items[0].weight : 0;
    profile_free(part);
    return weight;
}

TEST(a_range_and_a_bucket_get_the_part_of_each_wait_that_lies_in_them) {
    enum {
        WAITS = 40
    };
    for (uint64_t round = 1, seed = 1; round <= 2000; round += 1 + round / 2) {
        struct profile *profile = profile_new();
        *profile = (struct profile){
            .measure = MEASURE_WAITS, .keeps_times = true, .timeline = timeline_new(SECOND)};
        uint32_t entry = add_entry(profile, "t;main");
        uint64_t starts[WAITS], ends[WAITS], count = 0;
        for (size_t index = 0; index < WAITS; index++) { // many end on the edge of a bucket
            starts[index] = SECOND + random_below(&seed, 20 * round) * SECOND / 16;
            ends[index] = starts[index] + (1 + random_below(&seed, 20 * round)) * SECOND / 16;
            profile_keep_sample(
                profile, (struct profile_sample){ends[index], ends[index] - starts[index], entry});
        }
        uint64_t step = profile->timeline.step;
        for (uint64_t bucket = 0, from = SECOND; from < 8 * round * SECOND;
             bucket++, from += step) {
            uint64_t expected = 0, in_bucket = 0, touching = 0, counted = 0;
            for (size_t index = 0; index < WAITS; index++)
                touching += starts[index] < from + step && ends[index] > from;
            for (size_t index = 0; index < WAITS; index++)
                for (uint64_t tick = from; tick < from + step; tick += SECOND / 16)
                    expected += tick >= starts[index] && tick < ends[index] ? SECOND / 16 : 0;
            vector_each (cell, &profile->timeline.cells) {
                in_bucket += cell->bucket == bucket ? cell->weight : 0;
                count += cell->bucket == bucket ? cell->count : 0;
                counted += cell->bucket == bucket ? cell->count + cell->carried : 0;
            }
            assert_int_equal(counted, touching);
            assert_int_equal(in_bucket, expected);
            assert_int_equal(weight_between(profile, from, from + step), expected);
        }
        assert_int_equal(count, WAITS);
        profile_free(profile);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_outermost_frame_with_a_rule_decides),
        cmocka_unit_test(a_wait_counts_for_the_activity_of_whoever_waits),
        cmocka_unit_test(a_loop_is_idle_only_where_it_waits_itself),
        cmocka_unit_test(a_service_thread_that_is_stuck_is_not_idle),
        cmocka_unit_test(markers_say_what_names_cannot),
        cmocka_unit_test(a_lock_profile_keeps_locks_and_weighs_what_it_cannot_judge),
        cmocka_unit_test(a_range_and_a_bucket_get_the_part_of_each_wait_that_lies_in_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

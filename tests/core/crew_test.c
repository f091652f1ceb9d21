// When the capture thread takes on help. The windows' times are given, and their CPU time is real.
#include "support.h"

#include "base/clock.h"
#include "capture/crew.h"

#define WINDOW (100 * NS_PER_MILLISECOND)

struct load {
    unsigned busy_percent, cpu_percent, samples;
};

static void pass_window(struct crew *crew, struct load load) {
    uint64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID), end = crew->window_start + WINDOW;
    while (clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu < WINDOW / 100 * load.cpu_percent)
        continue;
    crew->batch_start = end - WINDOW / 100 * load.busy_percent;
    crew->window_samples = load.samples;
    crew_adapt(crew, end);
}

static unsigned helpers_after(unsigned windows, struct load load) {
    struct walker first;
    walker_open(&first, &(struct walk_rules){.copies_stacks = true});
    struct crew crew = {.first = &first};
    crew_open(&crew, 0);
    crew.most = 3;
    pass_window(&crew, (struct load){0});
    while (windows--)
        pass_window(&crew, load);
    unsigned helpers = crew.helpers;
    crew_close(&crew);
    walker_close(&first);
    return helpers;
}

static void each_two_busy_windows_start_a_helper(void **state) {
    (void)state;
    const struct load busy = {90, 30, 1000};
    assert_int_equal(helpers_after(1, busy), 0);
    assert_int_equal(helpers_after(2, busy), 1);
    assert_int_equal(helpers_after(6, busy), 2);
}

static void no_helper_starts_where_it_would_not_help(void **state) {
    (void)state;
    assert_int_equal(helpers_after(2, (struct load){40, 30, 1000}), 0); // it keeps up
    assert_int_equal(helpers_after(2, (struct load){90, 0, 1000}), 0);  // it is denied the CPU
    assert_int_equal(helpers_after(2, (struct load){90, 30, 3}), 0);    // it does something else
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_two_busy_windows_start_a_helper),
                                       cmocka_unit_test(no_helper_starts_where_it_would_not_help)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

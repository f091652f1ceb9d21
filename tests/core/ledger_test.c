// Thinning, and the sharing of the kernel's counters, on made-up threads.
#include "support.h"

#include "base/clock.h"
#include "capture/queue_time.h"

enum {
    STACKS = 4,
    WAITS = 400000
};

// The time that was reported for each stack, whose one address is its number. 0 is for none.
struct paid {
    uint64_t by_stack[STACKS + 1];
    uint64_t from, after; // how much of it lies after that time
};

static void take(void *context, struct record *sample, const struct sampled_stack *stack) {
    struct paid *paid = context;
    assert_true(sample->sample.period <= sample->time);
    paid->by_stack[stack->frame_count ? stack->frames[0].address : 0] += sample->sample.period;
    uint64_t since = sample->time - sample->sample.period;
    if (sample->time > paid->from)
        paid->after += sample->time - (since > paid->from ? since : paid->from);
}

static uint64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

// The waits come in a fixed order. The first two are alike in length, and the last is rare.
static void thinned_waits_keep_their_shares(void **unused) {
    (void)unused;
    static const uint64_t lengths[STACKS] = {34000, 62000, 250000, 9000000};
    struct process_state state = {.serial = 1};
    struct process process = {.pid = 1, .state = &state};
    struct paid paid = {0}, truth = {0};
    struct payee payee = {take, &paid, &process, 1, 0};
    struct ledger ledger = {0};
    uint64_t time = 0, seed = 1;
    for (size_t index = 0; index < WAITS; index++) {
        size_t kind = index % 100 ? index % 3 : 3;
        uint64_t length = lengths[kind] + next_random(&seed) % 1000;
        time += length;
        struct walked_frame frame = {.address = kind + 1};
        struct sampled_stack stack = {.frames = &frame, .frame_count = 1};
        struct absence wait = {.end = time, .length = length, .parts = {length}};
        if (next_random(&seed) % 20 == 0)
            wait.stack = kept_stack_new(&process, &stack);
        ledger_add_absence(&ledger, &payee, &wait);
        kept_stack_release(&wait.stack);
        truth.by_stack[kind + 1] += length;
    }
    ledger_close(&ledger, &payee, time);
    ledger_free(&ledger);
    uint64_t total = 0;
    for (size_t kind = 0; kind <= STACKS; kind++) {
        uint64_t margin = truth.by_stack[kind] / 25;
        assert_in_range(paid.by_stack[kind], truth.by_stack[kind] - margin,
                        truth.by_stack[kind] + margin);
        total += paid.by_stack[kind];
    }
    assert_int_equal(total, time);
}

static void a_short_wait_lends_no_stack_to_a_long_one(void **unused) {
    (void)unused;
    struct process_state state = {.serial = 1};
    struct process process = {.pid = 1, .state = &state};
    struct paid paid = {0};
    struct payee payee = {take, &paid, &process, 1, 0};
    struct ledger ledger = {0};
    struct walked_frame frame = {.address = 1};
    struct sampled_stack stack = {.frames = &frame, .frame_count = 1};
    struct absence brief = {.end = 50000, .length = 50000, .parts = {50000}};
    brief.stack = kept_stack_new(&process, &stack);
    ledger_add_absence(&ledger, &payee, &brief);
    kept_stack_release(&brief.stack);
    struct absence lasting = {.end = 2 * NS_PER_SECOND, .length = NS_PER_SECOND};
    lasting.parts[TIME_BLOCKED] = lasting.length;
    ledger_add_absence(&ledger, &payee, &lasting);
    ledger_close(&ledger, &payee, lasting.end);
    ledger_free(&ledger);
    assert_int_equal(paid.by_stack[0], NS_PER_SECOND);
    assert_int_equal(paid.by_stack[1], 50000);
}

// For one second the thread waits without pause, 1 to 16 ms at a time, and then it runs for one.
// Only its first wait has a stack.
static void what_is_left_at_the_end_makes_no_peak_there(void **unused) {
    (void)unused;
    struct process_state state = {.serial = 1};
    struct process process = {.pid = 1, .state = &state};
    struct paid paid = {.from = 11 * NS_PER_SECOND / 10};
    struct payee payee = {take, &paid, &process, 1, 0};
    struct ledger ledger = {0};
    struct walked_frame frame = {.address = 1};
    struct sampled_stack stack = {.frames = &frame, .frame_count = 1};
    uint64_t time = 0;
    for (size_t index = 0; time < NS_PER_SECOND; index++) {
        uint64_t length = NS_PER_MILLISECOND << index % 5;
        time += length;
        struct absence wait = {.end = time, .length = length, .parts = {length}};
        wait.stack = index ? NULL : kept_stack_new(&process, &stack);
        ledger_add_absence(&ledger, &payee, &wait);
        kept_stack_release(&wait.stack);
    }
    ledger_close(&ledger, &payee, time + NS_PER_SECOND);
    ledger_free(&ledger);
    assert_int_equal(paid.by_stack[0] + paid.by_stack[1], time);
    assert_int_equal(paid.after, 0);
}

// The thread was preempted for 900, in 800 of which its whole group stood still, and waited 400.
static void the_counters_split_absences(void **unused) {
    (void)unused;
    struct queue_time queue = {.has_shared = true, .shared = 50, .reading = 1050, .read_at = 3000};
    struct held_absence preempted = {{.end = 1000, .length = 900, .was_preempted = true}, 800, 20};
    vector_push(&queue.held, preempted);
    vector_push(&queue.held, (struct held_absence){{.end = 2000, .length = 400}, 400, 720});
    queue_time_share(&queue, &(struct cpu_limit){.throttled = 720, .last_throttled = 1100});
    static const uint64_t first[TIME_KINDS] = {0, 700, 200}, second[TIME_KINDS] = {300, 0, 100};
    assert_memory_equal(queue.held.items[0].absence.parts, first, sizeof first);
    assert_memory_equal(queue.held.items[1].absence.parts, second, sizeof second);
    vector_free(&queue.held);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thinned_waits_keep_their_shares),
        cmocka_unit_test(a_short_wait_lends_no_stack_to_a_long_one),
        cmocka_unit_test(what_is_left_at_the_end_makes_no_peak_there),
        cmocka_unit_test(the_counters_split_absences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

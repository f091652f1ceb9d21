// Has the real copier sample this very process.
#include "support.h"

#include <ucontext.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "runtime/snapshot.h"
#include "source/source.h"
#include "unwind/frame.h"

enum {
    NODES = 300,
    OWN_STACK = 64 << 10,
};

struct node {
    struct node *next;
    uint64_t mark;
};

static const char STACK_MARK[16] = "the stack's end";

static struct node nodes[NODES];
static struct node *volatile first;
static volatile uint64_t spins;
// The first part is a stack, whose end the copier cannot know. Its usual copy fits in the rest.
static _Alignas(16) uint8_t own_stack[OWN_STACK + COPIER_USUAL_STACK];

struct tally {
    uint64_t thread;
    unsigned samples, whole_lists;
    unsigned on_own_stack, ended_with_it, ran_on; // the last two are of the first
};

static void look(void *context, const struct record *record) {
    struct tally *tally = context;
    if (record->type != PERF_RECORD_SAMPLE || !record->sample.copied_thread)
        return;
    tally->thread = record->sample.copied_thread;
    tally->samples++;
    uint64_t sp = frame_sp((struct frame[]){frame_from_sample(record->sample.registers)});
    if (sp - (uintptr_t)own_stack < OWN_STACK) {
        size_t size = record->sample.stack_size, used = (uintptr_t)own_stack + OWN_STACK - sp;
        tally->on_own_stack++;
        tally->ran_on += size == COPIER_USUAL_STACK && record->sample.stack_is_cut;
        tally->ended_with_it += size == used && !record->sample.stack_is_cut &&
                                memcmp(record->sample.stack + size - sizeof STACK_MARK, STACK_MARK,
                                       sizeof STACK_MARK) == 0;
    }
    struct snapshot instant = snapshot_over(record->sample.extras, record->sample.extras_size);
    struct node node = {.next = nodes};
    unsigned length = 0;
    while (node.next && remote_read(&instant.remote, (uintptr_t)node.next, &node, sizeof node))
        assert_int_equal(node.mark, 1000 + length++);
    tally->whole_lists += length == NODES;
    uint64_t word;
    assert_false(remote_read_pointer(&instant.remote, (uintptr_t)&spins, &word));
}

static void spin(void) {
    for (uint64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + 30 * NS_PER_MILLISECOND;
         clock_read(CLOCK_THREAD_CPUTIME_ID) < end;)
        spins++;
}

static void spin_on_own_stack(void) {
    ucontext_t caller, context;
    memset(own_stack, 0, sizeof own_stack);
    memcpy(own_stack + OWN_STACK - sizeof STACK_MARK, STACK_MARK, sizeof STACK_MARK);
    assert_int_equal(getcontext(&context), 0);
    context.uc_stack = (stack_t){.ss_sp = own_stack, .ss_size = OWN_STACK - sizeof STACK_MARK};
    context.uc_link = &caller;
    makecontext(&context, spin, 0);
    assert_int_equal(swapcontext(&caller, &context), 0);
}

// The list is changed once the samples have been taken, so that only a copy can be right.
static struct tally sample(struct source *source) {
    for (size_t index = 0; index < NODES; index++)
        nodes[index] = (struct node){index + 1 < NODES ? &nodes[index + 1] : NULL, 1000 + index};
    first = nodes;
    source_enable(source, true);
    spin_on_own_stack();
    source_enable(source, false);
    memset(nodes, 0, sizeof nodes);
    struct tally tally = {0};
    source_drain(source, UINT64_MAX, (struct record_sink){look, &tally});
    assert_true(tally.on_own_stack > 0);
    return tally;
}

// Returns the copier's name for this thread.
static uint64_t start(struct source *source) {
    if (geteuid() != 0)
        skip();
    assert_ok(source_open(source, &(struct source_settings){.event = "cpu-clock",
                                                            .frequency = 999,
                                                            .ring_memory = 64 << 20,
                                                            .registers = SAMPLED_REGISTERS,
                                                            .copies_stacks = true,
                                                            .copier = COPIER_BPF}));
    uint32_t self = (uint32_t)getpid();
    assert_ok(source_attach(source, &(struct source_scope){.pids = &(id_list){&self, 1, 1}}));
    struct tally unplanned = sample(source);
    assert_int_equal(unplanned.whole_lists, 0);
    assert_int_equal(unplanned.ran_on, unplanned.on_own_stack);
    return unplanned.thread;
}

static struct tally sample_by(struct source *source, uint64_t thread,
                              const struct plan_builder *builder) {
    copier_set_plan(source->copier, thread, &builder->plan);
    return sample(source);
}

static void plan_list(struct plan_builder *builder) {
    plan_add(builder, SNAPSHOT_CONSTANT, 0, 0, 0, (uintptr_t)nodes);
    plan_add(builder, SNAPSHOT_COPY, 0, 0, sizeof nodes, 0);
}

static void plan_stack_end(struct plan_builder *builder, const void *end) {
    plan_add(builder, SNAPSHOT_CONSTANT, 0, 0, 0, (uintptr_t)end);
    plan_add(builder, SNAPSHOT_STACK_END, 0, 0, 0, 0);
}

TEST(a_plan_copies_a_list_as_it_was_at_the_sample) {
    struct source source;
    uint64_t thread = start(&source);
    struct plan_builder builder = {0};
    plan_add(&builder, SNAPSHOT_THREAD_WORD, 0, 0, 0, 0);
    plan_add(&builder, SNAPSHOT_LOAD, 0, 0, 8, 0);
    unsigned again = plan_add(&builder, SNAPSHOT_COPY, 0, 0, 16, 0);
    plan_add(&builder, SNAPSHOT_LOAD, 0, 0, 8, 0);
    plan_add(&builder, SNAPSHOT_JUMP_IF_OTHER, 0, 1, 0, again);
    copier_set_thread_word(source.copier, thread, (uintptr_t)&first);
    struct tally planned = sample_by(&source, thread, &builder);
    assert_int_equal(planned.whole_lists, planned.samples);
    source_close(&source);
}

TEST(a_plan_says_where_a_stack_ends) {
    struct source source;
    uint64_t thread = start(&source);
    struct plan_builder builder = {0};
    plan_stack_end(&builder, own_stack + OWN_STACK);
    plan_list(&builder);
    struct tally tally = sample_by(&source, thread, &builder);
    assert_int_equal(tally.ended_with_it, tally.on_own_stack);
    assert_int_equal(tally.whole_lists, tally.samples);

    // An end below the stack pointer, one far above it, and one that comes too late do not count.
    struct plan_builder wrong[3] = {0};
    plan_stack_end(&wrong[0], own_stack);
    plan_stack_end(&wrong[1], __builtin_frame_address(0));
    plan_list(&wrong[2]);
    plan_stack_end(&wrong[2], own_stack + OWN_STACK);
    for (size_t index = 0; index < COUNT_OF(wrong); index++) {
        tally = sample_by(&source, thread, &wrong[index]);
        assert_int_equal(tally.ran_on, tally.on_own_stack);
    }
    source_close(&source);
}

TEST(a_plan_jumps_always_or_if_a_value_is_below_another) {
    const struct {
        enum snapshot_action action;
        bool jumps;
        uint64_t value, other;
    } cases[] = {
        {SNAPSHOT_JUMP, true, 0, 0},           {SNAPSHOT_JUMP, true, 2, 1},
        {SNAPSHOT_JUMP_IF_BELOW, true, 1, 2},  {SNAPSHOT_JUMP_IF_BELOW, true, 1, UINT64_MAX},
        {SNAPSHOT_JUMP_IF_BELOW, false, 2, 2}, {SNAPSHOT_JUMP_IF_BELOW, false, 1ULL << 32, 2},
    };
    struct source source;
    uint64_t thread = start(&source);
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct plan_builder builder = {0};
        plan_add(&builder, SNAPSHOT_CONSTANT, 2, 0, 0, cases[index].value);
        plan_add(&builder, SNAPSHOT_CONSTANT, 3, 0, 0, cases[index].other);
        unsigned jump = plan_add(&builder, cases[index].action, 2, 3, 0, 0);
        plan_add(&builder, SNAPSHOT_END, 0, 0, 0, 0);
        plan_land_jump(&builder, jump);
        plan_list(&builder);
        struct tally tally = sample_by(&source, thread, &builder);
        assert_int_equal(tally.whole_lists, cases[index].jumps ? tally.samples : 0);
    }
    source_close(&source);
}

TEST(a_plan_that_never_gets_to_copy_leaves_the_sample_its_stack) {
    struct source source;
    uint64_t thread = start(&source);
    struct plan_builder builder = {0};
    plan_add(&builder, SNAPSHOT_JUMP, 0, 0, 0, 0);
    plan_list(&builder);
    struct tally tally = sample_by(&source, thread, &builder);
    assert_int_equal(tally.ran_on, tally.on_own_stack);
    assert_int_equal(tally.whole_lists, 0);
    source_close(&source);
}

TEST(kernels_that_can_freeze_are_known_by_their_release) {
    const char *const unsafe[] = {"5.19.0-50-generic", "6.0.12", "6.1.35", "6.1.0-9-amd64",
                                  "6.2.16-generic",    "6.3.9",  "6.3",    "unknown"};
    const char *const safe[] = {"5.15.0-100-generic",
                                "5.18.19",
                                "6.1.36",
                                "6.1.140-1 (2025-05-22)",
                                "6.3.10",
                                "6.4",
                                "7.0.0"};
    for (size_t index = 0; index < sizeof unsafe / sizeof *unsafe; index++)
        assert_true(copier_can_freeze(unsafe[index]));
    for (size_t index = 0; index < sizeof safe / sizeof *safe; index++)
        assert_false(copier_can_freeze(safe[index]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_copies_a_list_as_it_was_at_the_sample),
        cmocka_unit_test(a_plan_says_where_a_stack_ends),
        cmocka_unit_test(a_plan_jumps_always_or_if_a_value_is_below_another),
        cmocka_unit_test(a_plan_that_never_gets_to_copy_leaves_the_sample_its_stack),
        cmocka_unit_test(kernels_that_can_freeze_are_known_by_their_release)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

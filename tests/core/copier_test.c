// Has the real copier sample this very process.
#include "support.h"

#include <unistd.h>

#include "base/clock.h"
#include "runtime/snapshot.h"
#include "source/source.h"
#include "unwind/machine.h"

enum {
    NODES = 300
};

struct node {
    struct node *next;
    uint64_t mark;
};

static struct node nodes[NODES];
static struct node *volatile first;
static volatile uint64_t spins;

struct tally {
    uint64_t thread;
    unsigned samples, whole_lists;
};

static void look(void *context, const struct record *record) {
    struct tally *tally = context;
    if (record->type != PERF_RECORD_SAMPLE || !record->sample.copied_thread)
        return;
    tally->thread = record->sample.copied_thread;
    tally->samples++;
    struct snapshot instant = snapshot_over(record->sample.extras, record->sample.extras_size);
    struct node node = {.next = nodes};
    unsigned length = 0;
    while (node.next && remote_read(&instant.remote, (uintptr_t)node.next, &node, sizeof node))
        assert_int_equal(node.mark, 1000 + length++);
    tally->whole_lists += length == NODES;
    uint64_t word;
    assert_false(remote_read_pointer(&instant.remote, (uintptr_t)&spins, &word));
}

// The list is changed once the samples have been taken, so that only a copy can be right.
static struct tally sample(struct source *source) {
    for (size_t index = 0; index < NODES; index++)
        nodes[index] = (struct node){index + 1 < NODES ? &nodes[index + 1] : NULL, 1000 + index};
    first = nodes;
    source_enable(source, true);
    for (uint64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + 30 * NS_PER_MILLISECOND;
         clock_read(CLOCK_THREAD_CPUTIME_ID) < end;)
        spins++;
    source_enable(source, false);
    memset(nodes, 0, sizeof nodes);
    struct tally tally = {0};
    source_drain(source, UINT64_MAX, (struct record_sink){look, &tally});
    assert_true(tally.samples > 0);
    return tally;
}

TEST(a_plan_copies_a_list_as_it_was_at_the_sample) {
    if (geteuid() != 0)
        skip();
    struct source source;
    assert_ok(source_open(&source, &(struct source_settings){.event = "cpu-clock",
                                                             .frequency = 999,
                                                             .ring_memory = 64 << 20,
                                                             .registers = SAMPLED_REGISTERS,
                                                             .copies_stacks = true,
                                                             .copier = COPIER_BPF}));
    uint32_t self = (uint32_t)getpid();
    assert_ok(source_attach(&source, &(struct source_scope){.pids = &(id_list){&self, 1, 1}}));
    struct tally unplanned = sample(&source);
    assert_int_equal(unplanned.whole_lists, 0);

    struct plan_builder builder = {0};
    plan_add(&builder, SNAPSHOT_THREAD_WORD, 0, 0, 0, 0);
    plan_add(&builder, SNAPSHOT_LOAD, 0, 0, 8, 0);
    unsigned again = plan_add(&builder, SNAPSHOT_COPY, 0, 0, 16, 0);
    plan_add(&builder, SNAPSHOT_LOAD, 0, 0, 8, 0);
    plan_add(&builder, SNAPSHOT_JUMP_IF_OTHER, 0, 1, 0, again);
    copier_set_plan(source.copier, unplanned.thread, &builder.plan);
    copier_set_thread_word(source.copier, unplanned.thread, (uintptr_t)&first);
    struct tally planned = sample(&source);
    assert_int_equal(planned.whole_lists, planned.samples);

    // A plan that never ends costs a bounded number of steps.
    builder.plan.steps[again] = (struct snapshot_step){.action = SNAPSHOT_JUMP_IF_ZERO, .value = 1};
    copier_set_plan(source.copier, unplanned.thread, &builder.plan);
    assert_int_equal(sample(&source).whole_lists, 0);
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
        cmocka_unit_test(kernels_that_can_freeze_are_known_by_their_release)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

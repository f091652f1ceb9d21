// The frames that tests/workloads/chain.js must have, in each tier and from each source of names.
#include "../replay.h"

static const char *const COMPILED[] = {"outer (chain.js:13) jit", "middle (chain.js:9) jit",
                                       "leaf (chain.js:5) jit", NULL};

// The log file "+" is a temporary one.
static void record(struct recording *recording, const char *node, const char *flag,
                   const char *other_flag) {
    const char *argv[] = {node,
                          "--no-logfile-per-isolate",
                          "--logfile=+",
                          "--single-threaded",
                          flag,
                          other_flag,
                          recording_workload(recording, "chain.js"),
                          NULL};
    recording_take(recording, argv);
}

TEST(optimised_frames_are_exact_by_a_perf_map) {
    SCOPED(recording_free) struct recording recording = {.mode = "map"};
    record(&recording, "node", "--perf-basic-prof", "--no-turbo-inlining");
    recording_expect(&recording, COMPILED, 1, NULL);
}

// The calls are so short that many samples fall in a prologue or an epilogue. Such a sample may
// have no closure to confirm the code's name, which then takes an earlier sample in the same code.
TEST(optimised_frames_are_exact_from_outside) {
    SCOPED(recording_free) struct recording recording = {.unconfirmed = "[ambiguous]"};
    record(&recording, "node", "--opt", "--no-turbo-inlining");
    recording_expect(&recording, COMPILED, 1, NULL);
}

struct count {
    struct recording *recording;
    const char *frames;
    unsigned matches;
};

static void count_match(void *context, const struct recorded_sample *sample,
                        const struct walk *walk) {
    (void)sample;
    struct count *count = context;
    SCOPED(buffer_free) struct buffer lines = {0};
    recording_describe(count->recording, walk, &lines);
    count->matches += walk->rooted && strstr(buffer_text(&lines), count->frames);
}

static unsigned count_stacks_with(struct recording *recording, const char *frames) {
    struct count count = {recording, frames, 0};
    recording_replay(recording, count_match, &count);
    return count.matches;
}

static unsigned count_leaves(struct recording *recording) {
    return count_stacks_with(recording, "\nleaf (chain.js:5) ");
}

// Over a fifth of the time is in `leaf`, so one sample of all is sure to be.
static void expect_chain(const char *node, bool uses_copier, const char *flag,
                         const char *other_flag, const char *frames) {
    SCOPED(recording_free) struct recording recording = {.uses_copier = uses_copier};
    record(&recording, node, flag, other_flag);
    assert_in_range(count_leaves(&recording), 1, RECORDED_SAMPLES);
    assert_int_equal(count_stacks_with(&recording, frames), count_leaves(&recording));
    recording_survive_damage(&recording, count_leaves);
}

TEST(interpreted_frames_are_exact_and_survive_damage) {
    expect_chain("node", false, "--no-opt", "--no-sparkplug",
                 "\nouter (chain.js:13) interpreted\nmiddle (chain.js:9) interpreted\nleaf");
}

TEST(baseline_frames_are_exact_and_survive_damage) {
    expect_chain("node", false, "--no-opt", "--always-sparkplug",
                 "\nouter (chain.js:13) jit\nmiddle (chain.js:9) jit\nleaf");
}

TEST(inlined_frames_of_the_newest_version_are_exact_and_survive_damage) {
    SCOPED(recording_free) struct recording paths = {0};
    expect_chain(
        recording_tool(&paths, "node26/bin/node"), true, "--opt", "--no-maglev",
        "\nouter (chain.js:13) jit\nmiddle (chain.js:9) inlined\nleaf (chain.js:5) inlined");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(optimised_frames_are_exact_by_a_perf_map),
        cmocka_unit_test(optimised_frames_are_exact_from_outside),
        cmocka_unit_test(interpreted_frames_are_exact_and_survive_damage),
        cmocka_unit_test(baseline_frames_are_exact_and_survive_damage),
        cmocka_unit_test(inlined_frames_of_the_newest_version_are_exact_and_survive_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

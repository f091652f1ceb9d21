// The frames that the programs of tests/workloads/go must have.
#include "../replay.h"

#include "base/text.h"

#define UNDER_MAIN "\nruntime.goexit native\nruntime.main native\nmain.main native"

struct tally {
    struct recording *recording;
    const char *start, *end; // of the stacks whose leaf is main.spin
    unsigned whole, frames;
};

static void check(void *context, const struct recorded_sample *sample, const struct walk *walk) {
    (void)sample;
    struct tally *tally = context;
    SCOPED(buffer_free) struct buffer lines = {0};
    recording_describe(tally->recording, walk, &lines);
    tally->frames += (unsigned)lines.size;
    if (!tally->start || !text_ends_with(buffer_text(&lines), "\nmain.spin native"))
        return;
    if (!walk->rooted || !text_starts_with(lines.bytes, tally->start) ||
        !text_ends_with(lines.bytes, tally->end))
        fail_msg("the workload has no such stack:%s", lines.bytes);
    tally->whole++;
}

static void expect(const char *program, const char *scene, const char *start, const char *end) {
    SCOPED(recording_free) struct recording recording = {.uses_copier = !scene};
    const char *argv[] = {recording_workload(&recording, program), scene, NULL};
    recording_take(&recording, argv);
    struct tally tally = {&recording, start, end, 0, 0};
    recording_replay(&recording, check, &tally);
    assert_true(tally.whole > 0);
}

TEST(inlined_frames_are_exact) {
    const char *whole = UNDER_MAIN "\nmain.inlined native\nmain.outer inlined\nmain.inner inlined"
                                   "\nmain.spin native";
    expect("go/scenes-old", "inlined", whole, whole);
    expect("go/scenes-new", "inlined", whole, whole);
}

// The two frames of C are c_outer and the function that cgo exports.
TEST(a_callback_has_the_frames_of_both_stacks) {
    const char *start = UNDER_MAIN "\nmain._Cfunc_c_outer native\nruntime.cgocall native"
                                   "\nruntime.asmcgocall native\n[other code]\n[other code]"
                                   "\ncrosscall2 native\nruntime.cgocallback native";
    expect("go/cgo-old", NULL, start, "\nmain.spin native");
    expect("go/cgo-new", NULL, start, "\nmain.spin native");
}

static unsigned measure_frames(struct recording *recording) {
    struct tally tally = {.recording = recording};
    recording_replay(recording, check, &tally);
    return tally.frames;
}

TEST(damaged_stacks_are_harmless) {
    SCOPED(recording_free) struct recording recording = {.uses_copier = true};
    const char *argv[] = {recording_workload(&recording, "go/cgo-new"), NULL};
    recording_take(&recording, argv);
    recording_survive_damage(&recording, measure_frames);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(inlined_frames_are_exact),
                                       cmocka_unit_test(a_callback_has_the_frames_of_both_stacks),
                                       cmocka_unit_test(damaged_stacks_are_harmless)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

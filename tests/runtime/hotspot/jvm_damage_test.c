// Records samples of a real javac and all the memory that walking them reads, then walks them again
// and again with parts of both overwritten.
#include "../replay.h"

static void count_whole(void *whole, const struct recorded_sample *sample,
                        const struct walk *walk) {
    (void)sample;
    assert_true(walk->frames.count < 2048);
    *(unsigned *)whole +=
        walk->rooted && walk->frames.count && walk->frames.items[walk->frames.count - 1].label;
}

// Returns how many of the samples are rooted stacks with Java frames.
static unsigned walk_all(struct recording *recording) {
    unsigned whole = 0;
    recording_replay(recording, count_whole, &whole);
    return whole;
}

TEST(the_walker_survives_damaged_memory) {
    SCOPED(recording_free) struct recording recording = {0};
    // This javac runs again and again, so it is still there however late the sampling starts.
    const char *argv[] = {"java",
                          "-XX:-UsePerfData",
                          "-cp",
                          recording_workload(&recording, ""),
                          "CompileAgain",
                          "0",
                          "-Xprint",
                          "java.lang.String",
                          "java.util.HashMap",
                          "javax.swing.JTable",
                          "javax.swing.JTree",
                          NULL};
    recording_take(&recording, argv);
    assert_true(walk_all(&recording) >= RECORDED_SAMPLES / 6);
    recording_survive_damage(&recording, walk_all);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_walker_survives_damaged_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

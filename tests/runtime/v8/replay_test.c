// The frames that tests/workloads/chain.js must have, by the native unwinder and a perf map.
#include "../replay.h"

// The log file "+" is a temporary one.
TEST(optimised_frames_are_exact) {
    SCOPED(recording_free) struct recording recording = {0};
    const char *argv[] = {"node",
                          "--perf-basic-prof",
                          "--no-logfile-per-isolate",
                          "--logfile=+",
                          "--single-threaded",
                          "--no-turbo-inlining",
                          recording_workload(&recording, "chain.js"),
                          NULL};
    recording_take(&recording, argv, true);
    const char *calls[] = {"outer (chain.js:13) jit", "middle (chain.js:9) jit",
                           "leaf (chain.js:5) jit", NULL};
    recording_expect(&recording, calls, 1, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(optimised_frames_are_exact)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

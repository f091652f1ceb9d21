// The frames that tests/workloads/Chain.java must have, in each JDK and each way of running it.
#include "../replay.h"

static void replay(const char *jdk, const char *tier, const char *outer, const char *middle,
                   const char *leaf) {
    SCOPED(recording_free) struct recording recording = {0};
    // Without a folder, it is Debian's JDK 17.
    const char *java = jdk ? recording_tool(&recording, jdk) : "java";
    const char *argv[] = {
        java, tier, "-Xbatch", "-Xmx64m", "-XX:-UsePerfData", "-XX:-UseOnStackReplacement",
        // A safepoint would put the VM's frames on top.
        "-XX:+UnlockDiagnosticVMOptions", "-XX:GuaranteedSafepointInterval=0",
        "-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Chain::enter",
        "-XX:CompileCommand=exclude,Chain::main", "-XX:CompileCommand=dontinline,Chain::leaf",
        "-XX:+DisplayVMOutputToStderr", "-cp", recording_workload(&recording, ""), "Chain", NULL};
    recording_take(&recording, argv);
    const char *calls[] = {"Chain.main(String[]) interpreted",
                           "Chain.enter(long) interpreted",
                           outer,
                           middle,
                           leaf,
                           NULL};
    recording_expect(&recording, calls, 3, strcmp(tier, "-Xint") == 0 ? "[Interpreter: " : NULL);
}

TEST(compiled_and_inlined_frames_are_exact) {
    const char *tiers[] = {"-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"};
    for (size_t index = 0; index < COUNT_OF(tiers); index++)
        replay(*state, tiers[index], "Chain.outer(long, long) jit", "Chain.middle(long) inlined",
               "Chain.leaf(long) jit");
}

TEST(interpreted_frames_are_exact) {
    replay(*state, "-Xint", "Chain.outer(long, long) interpreted", "Chain.middle(long) interpreted",
           "Chain.leaf(long) interpreted");
}

#define IN_JDK(version, java)                                                                      \
    {"JDK " #version ": compiled and inlined frames are exact",                                    \
     compiled_and_inlined_frames_are_exact, NULL, NULL, java},                                     \
    {                                                                                              \
        "JDK " #version ": interpreted frames are exact", interpreted_frames_are_exact, NULL,      \
            NULL, java                                                                             \
    }

int main(void) {
    const struct CMUnitTest tests[] = {IN_JDK(8, "jdk8/bin/java"), IN_JDK(11, "jdk11/bin/java"),
                                       IN_JDK(17, NULL), IN_JDK(21, "jdk21/bin/java"),
                                       IN_JDK(25, "jdk25/bin/java")};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

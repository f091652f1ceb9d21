// The frames that tests/workloads/dotnet/Chain.cs must have, with names from its memory or from its
// perf map.
#include "../replay.h"

static void replay(const char *host, const char *mode, const char *setting) {
    SCOPED(recording_free) struct recording recording = {.mode = mode};
    const char *argv[] = {"env",
                          setting,
                          "DOTNET_TieredCompilation=0",
                          "DOTNET_EnableDiagnostics_IPC=0",
                          "DOTNET_EnableDiagnostics_Debugger=0",
                          "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
                          recording_tool(&recording, host),
                          recording_workload(&recording, "dotnet/Chain.dll"),
                          NULL};
    recording_take(&recording, argv);
    const char *calls[] = {"Chain.Main() jit", "Chain.Outer(long, long) jit",
                           "Chain.Middle(long) jit", "Chain.Leaf(long) jit", NULL};
    recording_expect(&recording, calls, 2, "[method entry stub]");
}

TEST(frames_are_named_from_outside) {
    replay(*state, "outside", "DOTNET_EnableDiagnostics=0");
}

TEST(frames_are_named_by_the_perf_map) {
    replay(*state, NULL, "DOTNET_PerfMapEnabled=3");
}

#define IN_DOTNET(version, test)                                                                   \
    { ".NET " #version ": " #test, test, NULL, NULL, "dotnet" #version "/lib/dotnet/dotnet" }

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_DOTNET(6, frames_are_named_from_outside),
        IN_DOTNET(7, frames_are_named_from_outside),
        IN_DOTNET(8, frames_are_named_from_outside),
        IN_DOTNET(9, frames_are_named_from_outside),
        IN_DOTNET(10, frames_are_named_from_outside),
        IN_DOTNET(8, frames_are_named_by_the_perf_map),
        IN_DOTNET(9, frames_are_named_by_the_perf_map),
        IN_DOTNET(10, frames_are_named_by_the_perf_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

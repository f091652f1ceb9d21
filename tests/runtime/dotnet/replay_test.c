// The frames that tests/workloads/dotnet/Chain.cs must have, by the native unwinder and a perf map.
#include "../replay.h"

TEST(frames_are_exact) {
    SCOPED(recording_free) struct recording recording = {0};
    const char *argv[] = {"env",
                          "DOTNET_PerfMapEnabled=3",
                          "DOTNET_TieredCompilation=0",
                          "DOTNET_EnableDiagnostics_IPC=0",
                          "DOTNET_EnableDiagnostics_Debugger=0",
                          "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
                          recording_tool(&recording, *state),
                          recording_workload(&recording, "dotnet/Chain.dll"),
                          NULL};
    recording_take(&recording, argv, true);
    const char *calls[] = {"Chain.Main() jit", "Chain.Outer(long, long) jit",
                           "Chain.Middle(long) jit", "Chain.Leaf(long) jit", NULL};
    recording_expect(&recording, calls, 2, NULL);
}

#define IN_DOTNET(version)                                                                         \
    {                                                                                              \
        ".NET " #version ": frames are exact", frames_are_exact, NULL, NULL,                       \
            "dotnet" #version "/lib/dotnet/dotnet"                                                 \
    }

int main(void) {
    const struct CMUnitTest tests[] = {IN_DOTNET(8), IN_DOTNET(9), IN_DOTNET(10)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

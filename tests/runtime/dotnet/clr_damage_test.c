// Records samples of every kind of method and all the memory that naming them reads, then names
// them again and again with parts of it overwritten.
#include "../replay.h"

struct tally {
    struct recording *recording;
    unsigned names;
};

static void count_names(void *context, const struct recorded_sample *sample,
                        const struct walk *walk) {
    (void)sample;
    struct tally *tally = context;
    SCOPED(buffer_free) struct buffer lines = {0};
    recording_describe(tally->recording, walk, &lines);
    for (const char *at = buffer_text(&lines); (at = strstr(at, "\nNames.")); at++)
        tally->names++;
}

// Returns how many frames have one of the workload's names.
static unsigned name_all(struct recording *recording) {
    symbol_table_free(recording->names);
    recording->names = symbol_table_new();
    struct tally tally = {.recording = recording};
    recording_replay(recording, count_names, &tally);
    return tally.names;
}

TEST(the_reader_survives_damaged_memory) {
    SCOPED(recording_free) struct recording recording = {.mode = "outside"};
    const char *argv[] = {"env",
                          "DOTNET_EnableDiagnostics=0",
                          "DOTNET_TieredCompilation=0",
                          "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
                          recording_tool(&recording, *state),
                          recording_workload(&recording, "dotnet/Names.dll"),
                          NULL};
    recording_take(&recording, argv);
    assert_true(name_all(&recording) >= RECORDED_SAMPLES);
    recording_survive_damage(&recording, name_all);
}

#define IN_DOTNET(version)                                                                         \
    {                                                                                              \
        ".NET " #version ": the reader survives damaged memory",                                   \
            the_reader_survives_damaged_memory, NULL, NULL, "dotnet" #version "/lib/dotnet/dotnet" \
    }

// These two differ in every part that goes by the version.
int main(void) {
    const struct CMUnitTest tests[] = {IN_DOTNET(6), IN_DOTNET(10)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

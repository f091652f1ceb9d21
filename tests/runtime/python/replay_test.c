// The frames that tests/workloads/python/chain.py must have, and that damage to them does no harm.
#include "../replay.h"

#include "pythons.h"

static void take(struct recording *recording, const char *tool) {
    recording->uses_copier = true;
    const char *argv[] = {tool ? recording_tool(recording, tool) : DEBIAN_PYTHON, "-S",
                          "tests/workloads/python/chain.py", NULL};
    recording_take(recording, argv);
}

static void count_whole(void *context, const struct recorded_sample *sample,
                        const struct walk *walk) {
    (void)sample;
    SCOPED(buffer_free) struct buffer found = {0};
    for (size_t index = walk->frames.count; index-- > 0;) {
        const struct symbol *label = walk->frames.items[index].label;
        if (label && label->kind == SYMBOL_INTERPRETED)
            buffer_printf(&found, "%s:%u ", label->name, label->line);
    }
    const char *expected = "chain.<module>:18 chain.outer:15 chain.middle:11 chain.leaf:7 ";
    *(unsigned *)context +=
        walk->rooted && walk->frames.items[0].label && strcmp(buffer_text(&found), expected) == 0;
}

static unsigned replay(struct recording *recording) {
    unsigned whole = 0;
    recording_replay(recording, count_whole, &whole);
    return whole;
}

TEST(frames_and_lines_are_exact_and_damage_does_no_harm) {
    SCOPED(recording_free) struct recording recording = {0};
    take(&recording, *state);
    assert_int_equal(replay(&recording), RECORDED_SAMPLES);
    recording_survive_damage(&recording, replay);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_EACH_PYTHON(frames_and_lines_are_exact_and_damage_does_no_harm)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Records samples of a real javac and all the memory that walking them reads, then walks them again
// and again with parts of both overwritten.
#include "../replay.h"

#include <unistd.h>

enum {
    PAGE = 4096,
    ROUNDS = 150
};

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

struct wound {
    uint8_t *bytes, before[8];
    size_t size;
};

static struct wound inflict(struct recording *recording, uint64_t *seed) {
    struct wound wound = {.size = sizeof wound.before};
    if (random_below(seed, 3)) {
        struct recorded_access access =
            recording->accesses.items[random_below(seed, recording->accesses.count)];
        uint64_t address = (access.address + random_below(seed, access.size)) & ~UINT64_C(7);
        wound.bytes =
            (uint8_t *)id_map_get_pointer(&recording->pages.pages, address / PAGE) + address % PAGE;
    } else {
        struct recorded_sample *sample =
            &recording->samples.items[random_below(seed, RECORDED_SAMPLES)];
        wound.bytes =
            sample->stack.size < 8 || !random_below(seed, 4)
                ? (uint8_t *)&sample->frame.registers[random_below(seed, REGISTER_COUNT)]
                : (uint8_t *)sample->stack.bytes + random_below(seed, sample->stack.size / 8) * 8;
    }
    memcpy(wound.before, wound.bytes, wound.size);
    random_damage(seed, wound.bytes, wound.size, 1);
    return wound;
}

TEST(the_walker_survives_damaged_memory) {
    SCOPED(recording_free) struct recording recording = {0};
    const char *argv[] = {"javac",
                          "-Xprint",
                          "java.lang.String",
                          "java.util.HashMap",
                          "javax.swing.JTable",
                          "javax.swing.JTree",
                          NULL};
    recording_take(&recording, argv, false);
    unsigned whole = walk_all(&recording);
    assert_true(whole >= RECORDED_SAMPLES / 6);

    uint64_t seed = 5;
    unsigned changed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct wound wounds[256];
        size_t count = (size_t)1 << random_below(&seed, 9);
        for (size_t index = 0; index < count; index++)
            wounds[index] = inflict(&recording, &seed);
        alarm(30); // a walk that loops ends the test
        changed += walk_all(&recording) != whole;
        while (count-- > 0)
            memcpy(wounds[count].bytes, wounds[count].before, wounds[count].size);
    }
    alarm(0);
    assert_in_range(changed, ROUNDS / 10, ROUNDS - 1);
    assert_int_equal(walk_all(&recording), whole);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_walker_survives_damaged_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

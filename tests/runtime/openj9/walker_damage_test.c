// Walks the recording from a real OpenJ9 again and again, with parts of it overwritten.
#include "recording.h"

#include <unistd.h>

#include "base/memory.h"
#include "layout_fields.h"
#include "source/snapshot.h"

enum {
    ROUNDS = 400
};

static void count_rooted(void *rooted, const struct j9_sample *sample, const struct walk *walk) {
    (void)sample;
    vector_each (frame, &walk->frames)
        assert_true(!frame->label || strlen(frame->label->name) > 0);
    assert_true(walk->rooted ? !walk->ending : walk->has_gap);
    *(unsigned *)rooted += walk->rooted;
}

static unsigned walk_all(struct j9_recording *recording, bool has_snapshots) {
    unsigned rooted = 0;
    j9_recording_replay(recording, has_snapshots, count_rooted, &rooted);
    return rooted;
}

typedef VECTOR(char *) word_list;

// Most words of a copy are zeros that nothing reads.
static void add_words(word_list *words, void *bytes, size_t size) {
    for (char *word = bytes; word + WORD <= (char *)bytes + size; word += WORD)
        if (memcmp(word, &(uint64_t){0}, WORD) != 0)
            vector_push(words, word);
}

enum {
    MEMORY,
    REGISTERS,
    STACKS,
    SNAPSHOTS,
    PARTS
};

// The pieces' headers are the copier's own, and are left whole.
static void list_words(struct j9_recording *recording, word_list words[PARTS]) {
    id_map_each (slot, &recording->lines)
        add_words(&words[MEMORY], slot->pointer, MEMORY_LINE);
    vector_each (sample, &recording->samples) {
        add_words(&words[REGISTERS], sample->frame.registers, sizeof sample->frame.registers);
        add_words(&words[STACKS], sample->stack.bytes, sample->stack.size);
        struct copier_piece piece;
        for (size_t at = 0; at < sample->snapshot.size; at += (piece.size + 7) & ~7U) {
            memcpy(&piece, sample->snapshot.bytes + at, sizeof piece);
            at += sizeof piece;
            add_words(&words[SNAPSHOTS], sample->snapshot.bytes + at, piece.size);
        }
    }
}

struct wound {
    char *word, before[WORD];
};

// A word from elsewhere is often a valid pointer, and so leads further astray than noise does.
static struct wound inflict(const word_list *words, uint64_t *seed) {
    size_t index = random_below(seed, words->count);
    struct wound wound = {.word = words->items[index]};
    memcpy(wound.before, wound.word, WORD);
    size_t other = random_below(seed, 2) ? index + random_below(seed, 16) : random_next(seed);
    if (random_below(seed, 2))
        memmove(wound.word, words->items[other % words->count], WORD);
    else
        random_damage(seed, wound.word, WORD, 1);
    return wound;
}

TEST(the_walker_survives_damaged_memory_stacks_and_snapshots) {
    SCOPED(j9_recording_free) struct j9_recording recording = j9_recording_load(J9_RECORDING);
    word_list words[PARTS] = {0};
    list_words(&recording, words);
    unsigned rooted[] = {walk_all(&recording, false), walk_all(&recording, true)};
    assert_true(rooted[0] > 0 && rooted[1] > rooted[0]);

    uint64_t seed = 9;
    unsigned changed[PARTS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        int part = round % PARTS;
        bool has_snapshots = part == SNAPSHOTS || random_below(&seed, 3);
        size_t count = words[part].count >> (2 + random_below(&seed, 7));
        struct wound *wounds = xcalloc(count, sizeof *wounds);
        for (size_t index = 0; index < count; index++)
            wounds[index] = inflict(&words[part], &seed);
        alarm(60); // a walk that loops ends the test
        changed[part] += walk_all(&recording, has_snapshots) != rooted[has_snapshots];
        while (count-- > 0)
            memcpy(wounds[count].word, wounds[count].before, WORD);
        free(wounds);
    }
    alarm(0);
    for (int part = 0; part < PARTS; part++) {
        assert_true(changed[part] > ROUNDS / PARTS / 10);
        vector_free(&words[part]);
    }
    assert_int_equal(walk_all(&recording, true), rooted[1]);
}

// A blob of another build may pass the checks, which cover only some of its numbers.
TEST(the_walker_survives_a_wrong_layout) {
    SCOPED(j9_recording_free) struct j9_recording recording = j9_recording_load(J9_RECORDING);
    unsigned rooted = walk_all(&recording, true), changed = 0;
    for (size_t index = 0; index < COUNT_OF(LAYOUT_FIELDS); index++) {
        uint32_t *number = layout_number(&recording.layout, &LAYOUT_FIELDS[index]);
        *number += WORD;
        alarm(60);
        changed += walk_all(&recording, true) != rooted;
        *number -= WORD;
    }
    alarm(0);
    assert_true(changed > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_walker_survives_damaged_memory_stacks_and_snapshots),
        cmocka_unit_test(the_walker_survives_a_wrong_layout)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

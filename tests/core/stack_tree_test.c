#include "support.h"

#include "base/memory.h"
#include "profile/profile.h"

// Half of the steps go on from the last stack, as a loader's do, and so bypass the index.
TEST(stack_tree_agrees_with_a_table_of_all_pairs) {
    enum {
        STEPS = 20000,
        FRAMES = 3
    };
    SCOPED_FREE uint32_t *expected = xcalloc((size_t)(STEPS + 1) * FRAMES, sizeof *expected);
    SCOPED(stack_tree_free) struct stack_tree tree = {0};
    uint64_t seed = 1;
    uint32_t stack = EMPTY_STACK, count = 1;
    for (int step = 0; step < STEPS; step++) {
        uint32_t caller = random_below(&seed, 2) ? stack : (uint32_t)random_below(&seed, count);
        uint32_t frame = (uint32_t)random_below(&seed, FRAMES);
        uint32_t *known = &expected[caller * FRAMES + frame];
        if (!*known)
            *known = count++;
        stack = stack_tree_extend(&tree, caller, frame);
        assert_int_equal(stack, *known);
    }
    assert_int_equal(tree.stacks.count, count);
    assert_true(count < STEPS * 9 / 10); // many were found again
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stack_tree_agrees_with_a_table_of_all_pairs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "support.h"

#include "base/memory.h"
#include "elf/demangle.h"

static const char *const names[][2] = {
    {"_ZN2ns3Foo3barEiPKc", "ns::Foo::bar(int, char const*)"},
    {"_Z3maxIiET_S0_S0_", "max<int>(int, int)"},
    {"_ZNK1A1fEv.isra.0.cold", "A::f() const"},
    {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"},
    {"_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"},
    {"_RNvCs1FGabcdefgh_7mycrate3bar", "mycrate::bar"},
    {"inflate.constprop.0.part.12", "inflate"},
    {"main.func1", "main.func1"},
    {"_Znot", "_Znot"},
};

static void assert_shown_as(const char *name, const char *expected) {
    SCOPED(buffer_free) struct buffer shown = {0};
    demangle_append(&shown, name);
    assert_string_equal(buffer_text(&shown), expected);
}

TEST(names_read_as_in_their_source) {
    for (size_t at = 0; at < COUNT_OF(names); at++)
        assert_shown_as(names[at][0], names[at][1]);
}

// Each level is a pair of the one before it.
static void append_doubling_type(struct buffer *name) {
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    enum {
        LEVELS = 35
    };
    buffer_append_text(name, "1PI");
    for (int level = 0; level < LEVELS; level++)
        buffer_append_text(name, "S_I");
    buffer_append_text(name, "iiE");
    for (int level = 0; level < LEVELS; level++)
        buffer_printf(name, "S%c_E", digits[level]);
}

TEST(names_that_expand_without_end_stay_mangled) {
    static const char *const starts[] = {"_Z1f", "_Z1fDp"};
    for (size_t at = 0; at < COUNT_OF(starts); at++) {
        SCOPED(buffer_free) struct buffer name = {0};
        buffer_append_text(&name, starts[at]);
        append_doubling_type(&name);
        assert_shown_as(buffer_text(&name), buffer_text(&name));
    }
    static const char lifetimes[] = "_RNvMINvC1a1bFGzzzzzzzzzz_EuEu1f";
    assert_shown_as(lifetimes, lifetimes);
}

TEST(damaged_names_still_give_a_name) {
    uint64_t seed = 1;
    for (size_t round = 0; round < 20000; round++) {
        SCOPED_FREE char *name = xstrdup(names[round % COUNT_OF(names)][0]);
        for (int left = 2; left; left--)
            name[2 + random_below(&seed, strlen(name) - 2)] = (char)('0' + random_below(&seed, 75));
        SCOPED(buffer_free) struct buffer shown = {0};
        demangle_append(&shown, name);
        assert_in_range(shown.size, 1, 32 << 10);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_read_as_in_their_source),
        cmocka_unit_test(names_that_expand_without_end_stay_mangled),
        cmocka_unit_test(damaged_names_still_give_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Which builds of the runtime are understood, by a real libcoreclr.so with other version texts.
#include "../../core/support.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>

#include "base/io.h"
#include "base/memory.h"
#include "runtime/dotnet/layout.h"

static bool read_zeros(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    (void)remote, (void)address;
    memset(bytes, 0, size);
    return true;
}

static void read_library(struct buffer *library) {
    char pattern[4096];
    glob_t found;
    (void)snprintf(pattern, sizeof pattern, "%s/dotnet9/lib/dotnet/shared/*/*/libcoreclr.so",
                   getenv("JITPROF_TOOLS"));
    if (glob(pattern, 0, NULL, &found) != 0)
        skip();
    assert_ok(io_read_file(AT_FDCWD, found.gl_pathv[0], 64 << 20, library));
    globfree(&found);
}

// Reads a process that has only just mapped the library, with `text` in place of `original`.
static struct error *read_changed(const char *original, const char *text) {
    SCOPED(buffer_free) struct buffer library = {0};
    read_library(&library);
    char *end = library.bytes + library.size;
    for (char *at = library.bytes;
         (at = memmem(at, (size_t)(end - at), original, strlen(original))); at++)
        memcpy(at, text, strlen(original));
    struct elf_image *image;
    assert_ok(elf_image_open(file_holding(library.bytes, library.size), &image));
    struct clr_layout layout;
    struct error *error = clr_layout_read(image, &(struct remote){read_zeros}, 0, &layout);
    elf_image_close(image);
    return error;
}

TEST(a_runtime_with_empty_tables_is_starting) {
    assert_fails(read_changed("@(#)Version 9.0", "@(#)Version 9.0"), "starting", "");
}

TEST(an_unknown_build_is_refused) {
    assert_fails(read_changed("@(#)Version 9.0.4", "@(#)Version 11.0."), "unsupported", "11.0");
    assert_fails(read_changed("@(#)Version 9.0", "@(#)Version 5.0"), "unsupported", "5.0");
    assert_fails(read_changed("@(#)Version 9.0", "@(#)No version "), "unsupported", "version");
    assert_fails(read_changed("g_dacTable", "g_dacTabl_"), "unsupported", "g_dacTable");
}

static const char DESCRIPTOR[] =
    "{\"types\":{\"MethodTable\":{\"Module\":32},\"Module\":{\"PEAssembly\":[224,\"pointer\"]}},"
    "\"contracts\":{\"ExecutionManager\":2,\"Thread\":7}}";

TEST(a_descriptor_replaces_only_the_offsets_that_it_has) {
    struct clr_layout layout = {.type = {.module = 24, .arguments = 48}};
    assert_ok(clr_layout_take_descriptor(&layout, DESCRIPTOR));
    assert_int_equal(layout.type.module, 32);
    assert_int_equal(layout.type.arguments, 48);
    assert_int_equal(layout.module.assembly, 224);
}

TEST(an_unknown_contract_or_a_bad_offset_is_refused) {
    const char *cases[][2] = {
        {"{\"types\":{},\"contracts\":{\"ExecutionManager\":3}}", "ExecutionManager"},
        {"{\"types\":{},\"contracts\":{\"Loader\":\"c1\"}}", "Loader"},
        {"{\"types\":{\"MethodTable\":{\"Module\":-8}}}", "MethodTable.Module"},
        {"{\"types\":{\"MethodTable\":{\"Module\":1e99}}}", "MethodTable.Module"},
        {"{\"types\":{\"MethodTable\":{\"Module\":[]}}}", "MethodTable.Module"},
        {"{\"types\":", "malformed"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++)
        assert_fails(clr_layout_take_descriptor(&(struct clr_layout){0}, cases[index][0]),
                     "unsupported", cases[index][1]);
}

TEST(a_damaged_descriptor_gives_small_offsets_or_an_error) {
    uint64_t seed = 18;
    for (unsigned round = 0; round < 5000; round++) {
        char text[sizeof DESCRIPTOR];
        memcpy(text, DESCRIPTOR, sizeof text);
        random_damage(&seed, text, sizeof text - 1, 1 + round % 3);
        struct clr_layout layout = {0};
        struct error *error = clr_layout_take_descriptor(&layout, text);
        if (error)
            assert_fails(error, "unsupported", "");
        assert_in_range(layout.type.module | layout.module.assembly, 0, 1 << 17);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_runtime_with_empty_tables_is_starting),
        cmocka_unit_test(an_unknown_build_is_refused),
        cmocka_unit_test(a_descriptor_replaces_only_the_offsets_that_it_has),
        cmocka_unit_test(an_unknown_contract_or_a_bad_offset_is_refused),
        cmocka_unit_test(a_damaged_descriptor_gives_small_offsets_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

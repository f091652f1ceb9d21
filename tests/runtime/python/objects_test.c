// Line tables and strings, held against what each interpreter says of its own, and then damaged.
#include "../../core/support.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistr.h>

#include "base/memory.h"
#include "pythons.h"
#include "runtime/python/lines.h"
#include "runtime/python/name.h"
#include "runtime/python/objects.h"

enum {
    ADDRESS = 0x10000
};

// Returns what specimens.py writes. The test is skipped where the interpreter is absent.
static struct buffer ask(const char *tool, const char *kind, struct py_layout *layout) {
    char path[512] = DEBIAN_PYTHON, line[1024], piece[4096];
    if (tool)
        (void)snprintf(path, sizeof path, "%s/%s", getenv("JITPROF_TOOLS"), tool);
    if (access(path, X_OK) != 0)
        skip();
    struct elf_image *image = NULL;
    assert_ok(elf_image_open(open(path, O_RDONLY | O_CLOEXEC), &image));
    assert_true(py_is_interpreter(image));
    assert_ok(py_layout_read(image, layout));
    elf_image_close(image);

    (void)snprintf(line, sizeof line, "'%s' tests/runtime/python/specimens.py %s", path, kind);
    FILE *output = popen(line, "r"); // NOLINT(cert-env33-c)
    struct buffer all = {0};
    for (size_t size; (size = fread(piece, 1, sizeof piece, output)) > 0;)
        buffer_append(&all, piece, size);
    assert_int_equal(pclose(output), 0);
    assert_true(all.size > 0);
    return all;
}

static struct cursor next_item(struct cursor *all) {
    struct cursor item = cursor_split(all, cursor_u32(all));
    assert_false(all->failed);
    return item;
}

// Its own allocation lets the sanitizer see a read past its end.
static uint8_t *damaged_copy(struct cursor *item, uint64_t *seed) {
    item->left = random_below(seed, 4) ? item->left : random_below(seed, item->left + 1);
    uint8_t *copy = xcalloc(item->left + !item->left, 1);
    if (item->at && item->left) {
        memcpy(copy, item->at, item->left);
        random_damage(seed, copy, item->left, 1 + (unsigned)random_below(seed, 8));
    }
    item->at = copy;
    return copy;
}

TEST(every_instruction_has_its_line) {
    struct py_layout layout;
    SCOPED(buffer_free) struct buffer specimens = ask(*state, "lines", &layout);
    uint64_t seed = 1, checked = 0;
    for (struct cursor all = cursor_over(specimens.bytes, specimens.size); all.left;) {
        uint32_t first = cursor_u32(&all);
        struct cursor table = next_item(&all), lines = next_item(&all);
        for (uint64_t offset = 0; lines.left; offset += 2, checked++)
            assert_int_equal(py_line_at(layout.minor, table, first, offset), cursor_u32(&lines));
        for (int round = 0; round < 20; round++) {
            struct cursor damaged = table;
            SCOPED_FREE uint8_t *copy = damaged_copy(&damaged, &seed);
            uint32_t beyond = py_line_at(layout.minor, damaged, first, UINT64_MAX);
            assert_true(beyond == 0 || layout.minor < 10);
        }
    }
    assert_true(checked > 5000);
}

TEST(strings_become_valid_text) {
    struct py_layout layout;
    SCOPED(buffer_free) struct buffer specimens = ask(*state, "strings", &layout), text = {0};
    uint64_t seed = 2;
    for (struct cursor all = cursor_over(specimens.bytes, specimens.size); all.left;) {
        struct cursor object = next_item(&all), expected = next_item(&all);
        struct block_of_memory memory = block_of_memory(ADDRESS, object.at, object.left);
        text.size = 0;
        assert_true(py_string_append(&layout, &memory.remote, ADDRESS, &text));
        assert_int_equal(text.size, expected.left);
        assert_memory_equal(buffer_text(&text), expected.at, text.size);
        for (int round = 0; round < 300; round++) {
            struct cursor damaged = object;
            SCOPED_FREE uint8_t *copy = damaged_copy(&damaged, &seed);
            memory = block_of_memory(ADDRESS, damaged.at, damaged.left);
            text.size = 0;
            py_string_append(&layout, &memory.remote, ADDRESS, &text);
            assert_int_equal(strlen(buffer_text(&text)), text.size);
            assert_null(u8_check((uint8_t *)text.bytes, text.size));
        }
    }
}

TEST(a_function_is_named_after_its_file) {
    static const char *const cases[][3] = {
        {"/usr/lib/python3.11/json/decoder.py", "json.decoder.f", "Python stdlib"},
        {"/opt/lib/python3.14t/json/__init__.py", "json.f", "Python stdlib"},
        {"/usr/lib64/python3.9/os.py", "os.f", "Python stdlib"},
        {"<frozen importlib._bootstrap>", "importlib._bootstrap.f", "Python stdlib"},
        {"/v/lib/python3.12/site-packages/flask/app.py", "flask.app.f", "site-packages/flask"},
        {"/usr/lib/python3/dist-packages/six.py", "six.f", "site-packages/six.py"},
        {"/srv/shop/views.py", "views.f", "shop/views.py"},
        {"/srv/shop/__init__.py", "shop.f", "shop/__init__.py"},
        {"/app.py", "app.f", "app.py"},
        {"<string>", "<string>.f", "<string>"},
        {"", "f", ""},
    };
    SCOPED(interner_free) struct interner texts = {0};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct symbol label = py_label(&texts, "f", cases[index][0]);
        assert_string_equal(label.file, cases[index][0]);
        assert_string_equal(label.name, cases[index][1]);
        assert_string_equal(label.module, cases[index][2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_EACH_PYTHON(every_instruction_has_its_line),
                                       ON_EACH_PYTHON(strings_become_valid_text),
                                       cmocka_unit_test(a_function_is_named_after_its_file)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

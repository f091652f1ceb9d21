// The function tables of real programs, against their symbol tables, and after damage.
#include "../../core/support.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtime/go/table.h"

enum {
    DAMAGE_ROUNDS = 150,
    PLACES = 200
};

static struct elf_image *open_image(int fd) {
    struct elf_image *image;
    assert_ok(elf_image_open(fd, &image));
    return image;
}

static int open_program(const char *variable, const char *name) {
    SCOPED(buffer_free) struct buffer path = {0};
    buffer_printf(&path, "%s/%s", getenv(variable), name);
    int fd = open(path.bytes, O_RDONLY | O_CLOEXEC);
    buffer_free(&path); // skipping jumps past the cleanups
    if (fd < 0)
        skip();
    return fd;
}

static uint64_t spread_over_text(const struct elf_image *image, uint64_t index, uint64_t count) {
    GElf_Shdr text;
    assert_true(elf_file_find_section(elf_image_file(image), ".text", &text));
    return text.sh_addr + text.sh_size * index / count;
}

// The two spell a few kinds of names differently.
static bool is_plain(const char *symbol) {
    return text_starts_with(symbol, "runtime.") && !strpbrk(symbol, "[%") &&
           !strstr(symbol, ".abi");
}

static void expect_as_symbols(const char *variable, const char *name, const char *release) {
    struct elf_image *image = open_image(open_program(variable, name));
    struct go_table *table = go_table_open(image);
    assert_non_null(table);
    SCOPED(interner_free) struct interner texts = {0};
    unsigned compared = 0, inlined = 0;
    for (uint64_t index = 0; index < 5000; index++) {
        uint64_t address = spread_over_text(image, index, 5000);
        struct elf_function symbol;
        struct go_place place;
        if (!elf_image_find_function(image, address, &symbol) || !is_plain(symbol.name) ||
            !go_table_describe(table, address, &texts, &place))
            continue;
        assert_string_equal(place.calls[place.count - 1].name, symbol.name);
        compared++;
        // A call that is read from the wrong place would not have a name and a file of the runtime.
        if (place.count > 1 && text_starts_with(place.calls[0].name, "runtime.")) {
            assert_non_null(strstr(place.calls[0].file, "runtime/"));
            inlined++;
        }
    }
    assert_in_range(compared, 100, 5000);
    assert_in_range(inlined, compared / 20, compared);
    SCOPED(buffer_free) struct buffer version = {0};
    go_append_version(image, &version);
    assert_true(text_starts_with(buffer_text(&version), release));
    go_table_close(table);
    elf_image_close(image);
}

TEST(names_are_those_of_the_symbol_table) {
    expect_as_symbols("JITPROF_BUILD", "workloads/go/cgo-old", "go1.19");
    expect_as_symbols("JITPROF_BUILD", "workloads/go/cgo-new", "go1.26");
    expect_as_symbols("JITPROF_BUILD", "workloads/go/libcgo-new.so", "go1.26");
    expect_as_symbols("JITPROF_TOOLS", "kube/bin/etcd", "go1.13");
}

// A sum of all that the table says about some places.
static uint64_t describe_some(int fd) {
    struct elf_image *image = open_image(dup(fd));
    struct go_table *table = go_table_open(image);
    SCOPED(interner_free) struct interner texts = {0};
    uint64_t sum = table ? go_table_find(table, "runtime.morestack") : 0;
    for (uint64_t index = 0; table && index < PLACES; index++) {
        struct go_place place;
        if (!go_table_describe(table, spread_over_text(image, index, PLACES), &texts, &place))
            continue;
        assert_in_range(place.count, 1, GO_DEEPEST_INLINING);
        sum += place.frame_size;
        for (uint32_t call = 0; call < place.count; call++)
            sum += strlen(place.calls[call].name) + strlen(place.calls[call].file) +
                   place.calls[call].line;
    }
    go_table_close(table);
    elf_image_close(image);
    return sum;
}

static void survive_damage(const char *name, const char *module_section) {
    SCOPED_FD int original = open_program("JITPROF_BUILD", name);
    struct elf_image *image = open_image(dup(original));
    SCOPED(buffer_free) struct buffer file = {0}, part = {0};
    size_t size = (size_t)elf_image_file(image)->when_opened.st_size;
    assert_true(elf_file_read(elf_image_file(image), 0, buffer_reserve(&file, size), size));
    SCOPED_FD int copy = file_holding(file.bytes, size);
    uint64_t seed = 19, whole = describe_some(copy);
    unsigned changed = 0;
    for (int round = 0; round < DAMAGE_ROUNDS; round++) {
        GElf_Shdr section;
        assert_true(elf_file_find_section(elf_image_file(image),
                                          round % 3 ? ".gopclntab" : module_section, &section));
        const char *intact = file.bytes + section.sh_offset;
        part.size = 0;
        buffer_append(&part, intact, section.sh_size);
        random_damage(&seed, part.bytes, part.size, 1U << random_below(&seed, 15));
        assert_int_equal(pwrite(copy, part.bytes, part.size, (off_t)section.sh_offset), part.size);
        alarm(30); // a loop ends the test
        changed += describe_some(copy) != whole;
        assert_int_equal(pwrite(copy, intact, part.size, (off_t)section.sh_offset), part.size);
    }
    alarm(0);
    assert_in_range(changed, DAMAGE_ROUNDS / 10, DAMAGE_ROUNDS - 1);
    assert_int_equal(describe_some(copy), whole);
    elf_image_close(image);
}

TEST(a_damaged_table_is_harmless) {
    survive_damage("workloads/go/scenes-old", ".noptrdata");
    survive_damage("workloads/go/scenes-new", ".go.module");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(names_are_those_of_the_symbol_table),
                                       cmocka_unit_test(a_damaged_table_is_harmless)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

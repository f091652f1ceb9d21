// Rules in .debug_frame, from files that the compiler has made and from damaged ones.

#include "support.h"

#include "base/io.h"
#include "base/memory.h"
#include "unwind/cfi.h"

static void compile(const char *flags, struct buffer *program) {
    SCOPED_FD int fd = file_holding("", 0);
    SCOPED(buffer_free) struct buffer line = {0};
    buffer_printf(
        &line,
        "for name in a b c d e f g h next; do echo \"int $name(void) { return 3; }\"; done | "
        "gcc -x c - -g -shared -nostdlib -fno-asynchronous-unwind-tables "
        "-fno-unwind-tables -Wl,-z,noseparate-code,-z,norelro %s -o /proc/%d/fd/%d",
        flags, getpid(), fd);
    assert_int_equal(system(buffer_text(&line)), 0); // NOLINT(cert-env33-c): the test's own text
    assert_ok(io_read_all(fd, 1 << 20, program));
}

static struct elf_image *open_bytes(const struct buffer *program) {
    struct elf_image *image;
    assert_ok(elf_image_open(file_holding(program->bytes, program->size), &image));
    return image;
}

static void locate(const struct buffer *program, GElf_Shdr *section, uint64_t *function) {
    struct elf_image *image = open_bytes(program);
    assert_true(elf_file_find_section(elf_image_file(image), ".debug_frame", section));
    assert_true(elf_image_find_symbol(image, "next", function));
    elf_image_close(image);
}

static bool has_row(const struct buffer *program, uint64_t address) {
    struct elf_image *image = open_bytes(program);
    struct cfi_table *table = cfi_table_new_for_debugging(image);
    bool is_found = cfi_table_find(table, address) != NULL;
    cfi_table_free(table);
    elf_image_close(image);
    return is_found;
}

TEST(a_table_that_claims_to_unpack_to_a_terabyte_is_not_used) {
    SCOPED(buffer_free) struct buffer program = {0};
    GElf_Shdr section;
    uint64_t function, terabyte = UINT64_C(1) << 40;
    compile("-Wl,--compress-debug-sections=zlib", &program);
    locate(&program, &section, &function);
    assert_true(section.sh_flags & SHF_COMPRESSED);
    assert_true(has_row(&program, function));
    memcpy(program.bytes + section.sh_offset + offsetof(Elf64_Chdr, ch_size), &terabyte,
           sizeof terabyte);
    assert_false(has_row(&program, function));
}

TEST(a_damaged_table_is_read_within_its_bounds) {
    SCOPED(buffer_free) struct buffer program = {0};
    GElf_Shdr section;
    uint64_t function, seed = 1;
    compile("", &program);
    locate(&program, &section, &function);
    assert_true(has_row(&program, function));
    unsigned found = 0, rounds = 1000;
    for (unsigned round = 0; round < rounds; round++) {
        SCOPED(buffer_free) struct buffer damaged = {0};
        buffer_append(&damaged, program.bytes, program.size);
        random_damage(&seed, damaged.bytes + section.sh_offset, section.sh_size, 1 + round % 4);
        found += has_row(&damaged, function);
    }
    assert_in_range(found, 1, rounds - 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_that_claims_to_unpack_to_a_terabyte_is_not_used),
        cmocka_unit_test(a_damaged_table_is_read_within_its_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

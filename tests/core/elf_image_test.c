// The compiler builds each file, and binutils say what is in it.
#include "support.h"

#include <stdio.h>

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "elf/elf_facts.h"
#include "unwind/cfi.h"

#define BUILD_ID "\x01\x23\x45\x67\x89"
#define LIBRARY "-shared -fPIC -nostdlib"

static const char source[] =
    "int puts(const char *); int putchar(int);\n"
    "int variable = 1; void *volatile taken;\n"
    "static int helper(void) { taken = puts; return puts(\"\") + putchar(1); }\n"
    "int main(void) { return helper(); }\n"
    "int __private(void) { return 2; }\n"
    "int public(void) __attribute__((weak, alias(\"__private\")));\n"
    "static int local(void) __attribute__((used, alias(\"__private\")));\n"
    "static void *pick(void) { return helper; }\n"
    "__attribute__((visibility(\"protected\"), ifunc(\"pick\"))) int chosen(void);\n"
    "int _Z4callv(void) { return chosen(); }\n"
    "__asm__(\".text; outer: .skip 16; inner: .skip 16; .size inner, 16; .skip 16;\"\n"
    "        \".size outer, 48; .type sizeless, %function; sizeless: .skip 16\");\n"
    "#ifdef GREEDY\n"
    "__asm__(\"far_register: .cfi_startproc; .cfi_undefined 1000000; nop; .cfi_endproc;\"\n"
    "        \"many_states: .cfi_startproc; .rept 200000; .cfi_escape 0x0a; .endr;\"\n"
    "        \"nop; .cfi_endproc;\"\n"
    "        \"long_expression: .cfi_startproc; .cfi_escape 0x0f, 0x80, 0x80, 1;\"\n"
    "        \".rept 16384; .cfi_escape 0x30; .endr; nop; .cfi_endproc\");\n"
    "#endif\n";

// Runs a command in which "$FILE" is the file, and collects what it prints.
static void run_on(int fd, const char *command, struct buffer *output) {
    SCOPED(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "FILE=/proc/%d/fd/%d; %s", getpid(), fd, command);
    FILE *pipe = popen(buffer_text(&line), "re"); // NOLINT(cert-env33-c): the test's own text
    assert_non_null(pipe);
    assert_ok(io_read_all(fileno(pipe), 1 << 24, output));
    assert_int_equal(pclose(pipe), 0);
}

static int compile(const char *flags) {
    SCOPED_FD int fd = file_holding(source, strlen(source));
    SCOPED(buffer_free) struct buffer command = {0}, bytes = {0};
    buffer_printf(&command,
                  "out=$(mktemp) && trap 'rm -f $out' EXIT && cc -w %s "
                  "-Wl,--build-id=0x0123456789 -o $out -x c $FILE && cat $out",
                  flags);
    run_on(fd, buffer_text(&command), &bytes);
    return file_holding(bytes.bytes, bytes.size);
}

static struct elf_image *open_copy(int fd) {
    struct elf_image *image;
    assert_ok(elf_image_open(dup(fd), &image));
    return image;
}

static uint64_t address_by_nm(int fd, const char *name) {
    SCOPED(buffer_free) struct buffer command = {0}, output = {0};
    buffer_printf(&command, "(nm --quiet $FILE; nm -D $FILE) | grep ' %s$'", name);
    run_on(fd, buffer_text(&command), &output);
    return strtoull(buffer_text(&output), NULL, 16);
}

static const char *name_at(struct elf_image *image, uint64_t address) {
    struct elf_function function;
    if (!elf_image_find_function(image, address, &function))
        return "";
    assert_in_range(address, function.start, function.end - 1);
    return function.name;
}

static void assert_plt_matches_objdump(int fd, struct elf_image *image) {
    SCOPED(buffer_free) struct buffer output = {0};
    run_on(fd, "objdump -d $FILE | sed -n 's/ <\\([a-z_]*@plt\\)>:$/ \\1/p'", &output);
    size_t count = 0;
    for (char *rest = buffer_text(&output), *line; *(line = strsep(&rest, "\n")); count++)
        assert_string_equal(name_at(image, strtoull(line, NULL, 16) + 5), strchr(line, ' ') + 1);
    assert_true(count >= 2);
}

TEST(every_kind_of_file_is_named_as_binutils_name_it) {
    static const char *const builds[] = {
        "-fPIE -pie",
        "-fno-pie -no-pie",
        LIBRARY,
#ifdef __x86_64__
        "-fcf-protection -Wl,-z,ibtplt",
        (LIBRARY " -m32"),
#endif
    };
    static const char *const functions[][2] = {
        {"main", "main"},       {"helper", "helper"}, {"__private", "public"}, {"pick", "chosen"},
        {"_Z4callv", "call()"}, {"inner", "inner"},   {"sizeless", ""},        {"variable", ""}};
    for (size_t build = 0; build < COUNT_OF(builds); build++) {
        SCOPED_FD int fd = compile(builds[build]);
        struct elf_image *image = open_copy(fd);
        for (size_t at = 0; at < COUNT_OF(functions); at++) {
            uint64_t expected = address_by_nm(fd, functions[at][0]), address = 0;
            assert_string_equal(name_at(image, expected + 1), functions[at][1]);
            assert_true(elf_image_find_symbol(image, functions[at][0], &address));
            assert_int_equal(address, expected);
        }
        uint64_t address;
        assert_false(elf_image_find_symbol(image, "puts", &address));
        assert_plt_matches_objdump(fd, image);
        const uint8_t *id;
        assert_int_equal(elf_image_build_id(image, &id), strlen(BUILD_ID));
        assert_memory_equal(id, BUILD_ID, strlen(BUILD_ID));
        elf_image_close(image);
    }
}

TEST(an_outer_function_has_the_ranges_around_a_nested_one) {
    SCOPED_FD int fd = compile(LIBRARY);
    struct elf_image *image = open_copy(fd);
    uint64_t outer = address_by_nm(fd, "outer");
    for (uint64_t start = outer; start <= outer + 32; start += 32) {
        struct elf_function function;
        assert_true(elf_image_find_function(image, start + 3, &function));
        assert_string_equal(function.name, "outer");
        assert_int_equal(function.start, start);
        assert_int_equal(function.end, start + 16);
    }
    elf_image_close(image);
}

TEST(a_stripped_file_names_only_what_it_exports) {
    SCOPED_FD int full = compile(LIBRARY), stripped = compile(LIBRARY " -s");
    struct elf_image *image = open_copy(stripped);
    assert_string_equal(name_at(image, address_by_nm(stripped, "main")), "main");
    assert_string_equal(name_at(image, address_by_nm(full, "helper")), "");
    elf_image_close(image);
}

TEST(file_offsets_become_addresses) {
    SCOPED_FD int fd = compile("-fno-pie -no-pie");
    SCOPED(buffer_free) struct buffer output = {0};
    run_on(fd, "objdump -dF $FILE | sed -n 's/.*<main> (File Offset: \\(.*\\)):$/\\1/p'", &output);
    struct elf_image *image = open_copy(fd);
    uint64_t address;
    assert_true(
        elf_image_address_of_offset(image, strtoull(buffer_text(&output), NULL, 16), &address));
    assert_int_equal(address, address_by_nm(fd, "main"));
    assert_false(elf_image_address_of_offset(image, 1 << 30, &address));
    elf_image_close(image);
}

TEST(the_vdso_is_named) {
    struct elf_image *image;
    assert_ok(elf_image_open_vdso(&image));
    uint64_t address;
    assert_true(elf_image_find_symbol(image, "__vdso_clock_gettime", &address) ||
                elf_image_find_symbol(image, "__kernel_clock_gettime", &address));
    assert_true(text_ends_with(name_at(image, address), "clock_gettime"));
    elf_image_close(image);
}

TEST(a_file_that_changes_gives_no_more_names) {
    SCOPED_FD int fd = compile(LIBRARY);
    uint64_t address = address_by_nm(fd, "main");
    struct elf_image *image = open_copy(fd);
    assert_string_equal(name_at(image, address), "main");
    assert_int_equal(ftruncate(fd, 1 << 20), 0);
    assert_string_equal(name_at(image, address), "");
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_string_equal(name_at(image, address), "");
    elf_image_close(image);
}

static uint64_t unwind_table_size_with(int fd, off_t names_at, Elf64_Shdr names) {
    assert_int_equal(pwrite(fd, &names, sizeof names, names_at), sizeof names);
    struct elf_image *image = open_copy(fd);
    uint64_t size = elf_image_unwind_table_size(image);
    elf_image_close(image);
    return size;
}

TEST(damaged_names_of_sections_keep_libdw_from_the_file) {
    SCOPED_FD int fd = compile(LIBRARY);
    Elf64_Ehdr header;
    Elf64_Shdr names;
    assert_int_equal(pread(fd, &header, sizeof header, 0), sizeof header);
    off_t at = (off_t)(header.e_shoff + header.e_shstrndx * sizeof names);
    assert_int_equal(pread(fd, &names, sizeof names, at), sizeof names);
    assert_in_range(unwind_table_size_with(fd, at, names), 1, 4096);

    Elf64_Shdr huge = names, compressed = names, moved = names;
    huge.sh_size = UINT64_C(1) << 40;
    compressed.sh_flags |= SHF_COMPRESSED;
    moved.sh_offset = 0;
    assert_int_equal(unwind_table_size_with(fd, at, huge), huge.sh_size);
    assert_int_equal(unwind_table_size_with(fd, at, compressed), UINT64_MAX);
    assert_int_equal(unwind_table_size_with(fd, at, moved), UINT64_MAX);
}

// The escapes are DW_CFA_remember_state, DW_CFA_def_cfa_expression and DW_OP_lit0. Without a
// bound, libdw decodes all three rows.
TEST(an_unwind_row_that_takes_too_much_memory_is_left_out) {
    SCOPED_FD int fd = compile(LIBRARY " -DGREEDY");
    struct elf_image *image = open_copy(fd);
    struct cfi_table *table = cfi_table_new(image);
    assert_null(cfi_table_find(table, address_by_nm(fd, "far_register")));
    assert_null(cfi_table_find(table, address_by_nm(fd, "many_states")));
    assert_null(cfi_table_find(table, address_by_nm(fd, "long_expression")));
    assert_non_null(cfi_table_find(table, address_by_nm(fd, "helper")));
    cfi_table_free(table);
    elf_image_close(image);
}

TEST(other_files_are_refused) {
    struct elf_image *image;
    static const char script[] = "#!/bin/sh\necho no ELF file\n";
    assert_fails(elf_image_open(file_holding(script, sizeof script), &image), "malformed",
                 "not an ELF");
    struct {
        Elf64_Ehdr header;
        Elf64_Shdr first;
    } vast = {{.e_ident = ELFMAG "\2\1\1", .e_shoff = sizeof vast.header}, {.sh_size = 1U << 30}};
    assert_fails(elf_image_open(file_holding(&vast, sizeof vast), &image), "limit", "sections");
}

TEST(a_damaged_file_gives_only_ranges_that_hold_the_address) {
    SCOPED_FD int fd = compile(LIBRARY " -Wl,-z,noseparate-code,-z,norelro");
    SCOPED(buffer_free) struct buffer original = {0};
    uint64_t end = address_by_nm(fd, "_Z4callv");
    assert_ok(io_read_all(fd, 1 << 20, &original));
    size_t named = 0;
    for (unsigned round = 0; round < 1500; round++) {
        SCOPED(buffer_free) struct buffer damaged = {0};
        buffer_append(&damaged, original.bytes, original.size);
        uint64_t seed = round;
        random_damage(&seed, damaged.bytes, damaged.size, 1 + round % 60);
        struct elf_image *image;
        error_free(elf_image_open(file_holding(damaged.bytes, damaged.size), &image));
        for (uint64_t back = 0; image && back < 320; back += 24)
            named += *name_at(image, end - back) != '\0';
        uint64_t address;
        named += image && elf_image_find_symbol(image, "inner", &address);
        elf_image_close(image);
    }
    assert_true(named > 1500);
}

// A stripped copy with a debuglink and MiniDebugInfo.
static void strip_into(int fd, struct buffer *bytes) {
    run_on(fd,
           "dir=$(mktemp -d) && trap 'rm -r $dir' EXIT && cd $dir && cp $FILE lib && "
           "objcopy --only-keep-debug lib debug && xz -0k debug && objcopy -S "
           "--add-gnu-debuglink=debug --add-section .gnu_debugdata=debug.xz lib && cat lib",
           bytes);
}

static bool offer_and_count(void *context, const struct debug_query *query) {
    int *fd_and_searches = context;
    fd_and_searches[1]++;
    assert_string_equal(query->build_id, "0123456789");
    return debug_query_offer(query, dup(fd_and_searches[0]));
}

TEST(a_debug_file_is_sought_once_and_only_when_needed) {
    SCOPED_FD int whole = compile(LIBRARY);
    SCOPED_FD int stripped = compile(LIBRARY " -s");
    struct elf_image *image = open_copy(stripped);
    int fd_and_searches[] = {whole, 0};
    elf_image_set_debug_finder(image, (struct debug_finder){offer_and_count, fd_and_searches});
    assert_string_equal(name_at(image, address_by_nm(whole, "main")), "main");
    assert_int_equal(fd_and_searches[1], 0);
    uint64_t address;
    assert_true(elf_image_find_symbol(image, "helper", &address));
    assert_int_equal(address, address_by_nm(whole, "helper"));
    assert_string_equal(name_at(image, address), "helper");
    assert_string_equal(name_at(image, 1), "");
    assert_int_equal(fd_and_searches[1], 1);
    elf_image_close(image);
}

TEST(bounds_and_mini_debug_info_hold_and_survive_damage) {
    static const char *const flags[] = {LIBRARY " -Wl,-z,noseparate-code,-z,norelro", LIBRARY
                                        " -Wl,-z,noseparate-code,-z,norelro,--no-eh-frame-hdr"};
    for (size_t kind = 0; kind < COUNT_OF(flags); kind++) {
        SCOPED_FD int fd = compile(flags[kind]);
        SCOPED(buffer_free) struct buffer original = {0};
        strip_into(fd, &original);
        uint64_t helper = address_by_nm(fd, "helper"), start, end;
        for (unsigned round = 0; round < 600; round++) {
            SCOPED(buffer_free) struct buffer damaged = {0};
            buffer_append(&damaged, original.bytes, original.size);
            uint64_t seed = round;
            random_damage(&seed, damaged.bytes, damaged.size, round % 60);
            struct elf_image *image;
            error_free(elf_image_open(file_holding(damaged.bytes, damaged.size), &image));
            if (round == 0) {
                assert_string_equal(name_at(image, helper), "helper");
                assert_true(elf_image_find_bounds(image, helper + 5, &start, &end));
                assert_int_equal(start, helper);
                assert_int_equal(end, address_by_nm(fd, "main"));
                assert_false(
                    elf_image_find_bounds(image, address_by_nm(fd, "inner"), &start, &end));
            }
            for (uint64_t address = helper; image && address < helper + 120; address += 24) {
                name_at(image, address);
                if (elf_image_find_bounds(image, address, &start, &end))
                    assert_in_range(address, start, end - 1);
            }
            elf_image_close(image);
        }
    }
}

TEST(the_last_page_of_a_file_ends_in_zeros) {
    SCOPED_FD int fd = compile(LIBRARY);
    struct elf_image *image = open_copy(fd);
    assert_int_equal(pwrite(fd, "end", 3, lseek(fd, 0, SEEK_END) - 3), 3);
    uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END);
    char bytes[] = "???????";
    assert_true(elf_file_read_padded(elf_image_file(image), size - 3, bytes, 6));
    assert_memory_equal(bytes, "end\0\0\0?", 7);
    assert_false(elf_file_read_padded(elf_image_file(image), size, bytes, 1));
    elf_image_close(image);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_file_is_named_as_binutils_name_it),
        cmocka_unit_test(an_outer_function_has_the_ranges_around_a_nested_one),
        cmocka_unit_test(a_stripped_file_names_only_what_it_exports),
        cmocka_unit_test(file_offsets_become_addresses),
        cmocka_unit_test(the_vdso_is_named),
        cmocka_unit_test(the_last_page_of_a_file_ends_in_zeros),
        cmocka_unit_test(a_file_that_changes_gives_no_more_names),
        cmocka_unit_test(damaged_names_of_sections_keep_libdw_from_the_file),
        cmocka_unit_test(an_unwind_row_that_takes_too_much_memory_is_left_out),
        cmocka_unit_test(other_files_are_refused),
        cmocka_unit_test(a_damaged_file_gives_only_ranges_that_hold_the_address),
        cmocka_unit_test(a_debug_file_is_sought_once_and_only_when_needed),
        cmocka_unit_test(bounds_and_mini_debug_info_hold_and_survive_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

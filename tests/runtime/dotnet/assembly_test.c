// What is read from real assemblies, against what .NET itself says of them: see Witness.cs.
#include <libdeflate.h>
#include <spawn.h>
#include <sys/wait.h>

#include "assembly_files.h"

#include "base/interner.h"
#include "runtime/dotnet/csharp_name.h"
#include "runtime/dotnet/methods.h"
#include "runtime/dotnet/pdb.h"
#include "runtime/dotnet/ready_to_run.h"
#include "runtime/dotnet/store.h"

// What Witness prints. It writes a trace with a rundown to `trace`, unless that is -1.
static struct buffer ask_witness(int version, const char *question, const char *file, int trace) {
    char pattern[64], output_path[64];
    snprintf(pattern, sizeof pattern, "dotnet%d/lib/dotnet/dotnet", version);
    snprintf(output_path, sizeof output_path, "DOTNET_EventPipeOutputPath=/proc/%d/fd/%d", getpid(),
             trace);
    struct path host = find_path("JITPROF_TOOLS", pattern);
    struct path witness = find_path("JITPROF_BUILD", "workloads/assemblies/Witness.dll");
    const char *argv[] = {host.text, witness.text, question, file, NULL};
    const char *environment[] = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
                                 "DOTNET_TieredCompilation=0",
                                 trace < 0 ? NULL : "DOTNET_EnableEventPipe=1",
                                 "DOTNET_EventPipeConfig=Microsoft-Windows-DotNETRuntime:8:4",
                                 output_path,
                                 NULL};
    SCOPED_FD int output = file_holding("", 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    int child, status;
    assert_int_equal(
        posix_spawn(&child, host.text, &actions, NULL, (char **)argv, (char **)environment), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    struct buffer text = {0};
    lseek(output, 0, SEEK_SET);
    assert_ok(io_read_all(output, 64 << 20, &text));
    return text;
}

// Splits off the next line, which has at most five fields.
static bool take_line(char **text, char *fields[5]) {
    char *line = strsep(text, "\n");
    for (size_t index = 0; index < 5; index++)
        fields[index] = strsep(&line, "\t");
    return *text != NULL;
}

static uint32_t number(const char *text) {
    return (uint32_t)strtol(text, NULL, 10);
}

static struct assembly *open_at(const char *path, uint64_t offset) {
    struct assembly *assembly;
    assert_ok(assembly_open_file(open(path, O_RDONLY | O_CLOEXEC), offset, &assembly));
    return assembly;
}

// Closes the assembly.
static void expect_names(struct assembly *assembly, struct buffer *listing, size_t fewest) {
    SCOPED_FREE char *copy = xstrdup(buffer_text(listing));
    size_t count = 0;
    for (char *rest = copy, *fields[5]; take_line(&rest, fields); count++) {
        SCOPED_TEXT type = {0}, name = {0}, signature = {0};
        uint32_t row = number(fields[0]);
        assert_true(assembly_append_type(assembly, assembly_method_owner(assembly, row), &type));
        assert_true(assembly_append_method(assembly, row, &name, &signature));
        assert_string_equal(buffer_text(&type), fields[1]);
        assert_string_equal(buffer_text(&name), fields[2]);
        assert_string_equal(buffer_text(&signature), fields[3]);
    }
    assert_true(count >= fewest);
    assembly_close(assembly);
}

TEST(the_core_library_has_the_names_that_reflection_gives) {
    SCOPED_TEXT listing = ask_witness(10, "names", NULL, -1);
    expect_names(open_at(FRAMEWORK("System.Private.CoreLib.dll"), 0), &listing, 30000);
}

static uint32_t u32_at(const struct buffer *bytes, size_t offset) {
    uint32_t value;
    memcpy(&value, bytes->bytes + offset, sizeof value);
    return value;
}

static size_t offset_of(const struct buffer *whole, const void *part, size_t size) {
    const char *found = memmem(whole->bytes, whole->size, part, size);
    assert_non_null(found);
    return (size_t)(found - whole->bytes);
}

static size_t offset_in_single_file(const char *path) {
    SCOPED_TEXT program = contents_of(BUILT("single")), part = contents_of(path);
    return offset_of(&program, part.bytes, part.size);
}

TEST(names_are_the_same_wherever_the_assembly_is) {
    SCOPED_TEXT listing = ask_witness(10, "names", BUILT("Specimen.dll"), -1);
    SCOPED_TEXT flat = contents_of(BUILT("Specimen.dll"));
    expect_names(open_at(BUILT("Specimen.dll"), 0), &listing, 10);
    size_t start = offset_in_single_file(BUILT("Specimen.dll"));
    expect_names(open_at(BUILT("single"), start), &listing, 10);
    expect_names(open_at(BUILT("single"), start + flat.size - 1), &listing, 10);

    // The compiler puts the first section, with all metadata, at offset 0x200 and RVA 0x2000.
    static char pages[0x10000];
    memcpy(pages, flat.bytes, flat.size);
    assert_int_equal(u32_at(&flat, offset_of(&flat, ".text", 6) + 20), 0x200);
    memcpy(pages + 0x8000, flat.bytes, 0x200);
    memcpy(pages + 0xa000, flat.bytes + 0x200, flat.size - 0x200);
    struct block_of_memory memory = block_of_memory(0x7f0000000000, pages, sizeof pages);
    const uint64_t offsets[] = {[ASSEMBLY_FLAT] = 0,
                                [ASSEMBLY_MAPPED] = 0x8000,
                                [ASSEMBLY_METADATA] = offset_of(&flat, "BSJB", 4)};
    for (enum assembly_layout layout = 0; layout < COUNT_OF(offsets); layout++) {
        struct assembly *assembly;
        assert_ok(assembly_open_memory(&memory.remote, memory.start + offsets[layout], layout,
                                       &assembly));
        assert_string_equal(assembly_name(assembly), "Specimen");
        expect_names(assembly, &listing, 10);
    }
}

TEST(a_file_that_is_replaced_or_cut_gives_no_more_names) {
    SCOPED_TEXT first = contents_of(BUILT("Specimen.dll")), text = {0};
    SCOPED_TEXT second = contents_of(BUILT("Witness.dll"));
    SCOPED_FD int fd = file_holding(first.bytes, first.size);
    struct assembly *assembly;
    assert_ok(assembly_open_file(dup(fd), 0, &assembly));
    assert_true(assembly_append_method(assembly, 1, &text, &text));
    assert_ok(io_flush(fd, &second));
    assert_false(assembly_append_method(assembly, 1, &text, &text));
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_false(assembly_append_method(assembly, 1, &text, &text));
    assembly_close(assembly);
}

// Closes the assembly.
static void expect_lines(struct assembly *assembly, int beside, struct buffer *listing) {
    assert_true(pdb_open(assembly, beside));
    SCOPED_FREE char *copy = xstrdup(buffer_text(listing));
    uint32_t count = 0, row = 0, line = 0, found;
    const char *path = NULL;
    for (char *rest = copy, *fields[5]; take_line(&rest, fields);) {
        if (number(fields[2])) {
            row = number(fields[0]);
            line = number(fields[2]);
            path = fields[3];
        } else if (number(fields[0]) != row) {
            continue;
        }
        SCOPED_TEXT file = {0};
        assert_true(pdb_find_line(assembly, row, number(fields[1]), &file, &found));
        assert_int_equal(found, line);
        assert_string_equal(buffer_text(&file), path);
        count++;
    }
    assert_true(count >= 15);
    assembly_close(assembly);
}

static int open_built(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC);
}

TEST(lines_are_those_of_the_pdb_wherever_it_is) {
    SCOPED_TEXT listing = ask_witness(10, "lines", BUILT("Specimen.pdb"), -1);
    assert_non_null(strstr(buffer_text(&listing), "\t70000\t"));
    expect_lines(open_at(BUILT("Specimen.dll"), 0), open_built(BUILT("Specimen.pdb")), &listing);
    expect_lines(open_at(BUILT("Embedded.dll"), 0), -1, &listing);
    expect_lines(open_at(BUILT("single"), offset_in_single_file(BUILT("Specimen.dll"))), -1,
                 &listing);
}

TEST(embedded_pdbs_take_at_most_256_mib_together) {
    size_t size = 4 << 20;
    SCOPED_FREE char *zeros = xcalloc(size, 1);
    char packed[65536];
    struct libdeflate_compressor *packer = libdeflate_alloc_compressor(1);
    size_t packed_size = libdeflate_deflate_compress(packer, zeros, size, packed, sizeof packed);
    libdeflate_free_compressor(packer);
    struct store *file = store_of_file(file_holding(packed, packed_size)), *unpacked[64];
    for (size_t index = 0; index < COUNT_OF(unpacked); index++) {
        unpacked[index] = store_of_deflated(store_all(file), size);
        assert_non_null(unpacked[index]);
    }
    assert_null(store_of_deflated(store_all(file), size));
    store_free(unpacked[0]);
    unpacked[0] = store_of_deflated(store_all(file), size);
    assert_non_null(unpacked[0]);
    for (size_t index = 0; index < COUNT_OF(unpacked); index++)
        store_free(unpacked[index]);
    store_free(file);
}

TEST(the_pdb_of_another_build_is_not_used) {
    struct assembly *assembly = open_at(BUILT("Specimen.dll"), 0);
    SCOPED_TEXT file = {0};
    uint32_t line;
    assert_false(pdb_open(assembly, open_built(BUILT("Witness.pdb"))));
    assert_false(pdb_find_line(assembly, 1, 0, &file, &line));
    assembly_close(assembly);
}

TEST(a_compressed_assembly_is_left_to_the_reader_of_memory) {
    struct assembly *assembly;
    uint64_t offset = offset_in_single_file(BUILT("Witness.dll")) + 100;
    assert_fails(assembly_open_file(open_built(BUILT("compressed")), offset, &assembly),
                 "unsupported", "compressed");
    assert_fails(assembly_open_file(open_built(BUILT("single")), 0, &assembly), "malformed",
                 "no assembly");
}

struct mapped_file {
    uint64_t start, end, offset;
    const char *path;
};

struct seen_frame {
    const char *assembly;
    uint32_t row, native_offset, il_offset;
};

struct run {
    VECTOR(struct mapped_file) mappings;
    VECTOR(struct seen_frame) frames;
    struct interner paths;
    struct id_map images; // by path
    size_t methods, instances, checked_frames;
};

static struct assembly *image_at(struct run *run, uint64_t address, uint32_t *rva) {
    vector_each (mapping, &run->mappings) {
        if (address < mapping->start || address >= mapping->end)
            continue;
        uint32_t id = interner_add_text(&run->paths, mapping->path);
        if (!id_map_get(&run->images, id))
            id_map_set_pointer(&run->images, id, open_at(mapping->path, 0));
        struct assembly *image = id_map_get_pointer(&run->images, id);
        assert_true(ready_to_run_rva(image, address - mapping->start + mapping->offset, rva));
        return image;
    }
    return NULL; // it was loaded after the mappings were listed
}

static void expect_precompiled(void *context, const struct symbol *symbol) {
    struct run *run = context;
    uint32_t rva, size = (uint32_t)(symbol->end - symbol->start), il_offset;
    struct assembly *image = image_at(run, symbol->start, &rva);
    if (!image)
        return;
    SCOPED_TEXT type = {0}, method = {0}, signature = {0}, name = {0};
    struct precompiled found;
    assert_int_equal(
        ready_to_run_find(image, rva + size - 1, (struct assembly_finder){0}, &found, &type),
        PRECOMPILED_METHOD);
    assert_true(assembly_append_method(found.assembly, found.row, &method, &signature));
    csharp_name_append(&name, span_of(buffer_text(&type)), span_of(buffer_text(&method)),
                       span_of(buffer_text(&signature)));
    assert_string_equal(buffer_text(&name), symbol->name);
    assert_int_equal(found.start, rva);
    assert_int_equal(found.end, rva + size);
    run->methods++;
    run->instances += strchr(type.bytes, '[') != NULL;

    vector_each (frame, &run->frames) {
        if (frame->row != found.row || strcmp(frame->assembly, assembly_name(image)) != 0)
            continue;
        assert_true(
            ready_to_run_find_il(image, &found, rva + frame->native_offset - 1, &il_offset));
        assert_int_equal(il_offset, frame->il_offset);
        run->checked_frames++;
    }
}

static void precompiled_code_is_as_in_the_rundown(void **state) {
    SCOPED_FD int trace = file_holding("", 0);
    SCOPED_TEXT listing = ask_witness((int)number(*state), "work", NULL, trace);
    struct run run = {0};
    for (char *rest = buffer_text(&listing), *fields[5]; take_line(&rest, fields);) {
        if (strcmp(fields[0], "map") == 0)
            vector_push(&run.mappings,
                        (struct mapped_file){strtoull(fields[1], NULL, 16),
                                             strtoull(fields[2], NULL, 16),
                                             strtoull(fields[3], NULL, 16), fields[4]});
        else if (number(fields[4]) > 0) // the runtime also says 0 where it does not know
            vector_push(&run.frames, (struct seen_frame){fields[1], number(fields[2]),
                                                         number(fields[3]), number(fields[4])});
    }
    SCOPED(dotnet_methods_free) struct dotnet_methods methods = {0};
    struct dotnet_trace facts;
    assert_ok(dotnet_methods_read(&methods, trace, &facts));
    dotnet_methods_send(&methods, &(struct dotnet_placement){.timeless = true},
                        (struct symbol_sink){expect_precompiled, &run});
    print_message("%zu methods, %zu of generic types, %zu frames\n", run.methods, run.instances,
                  run.checked_frames);
    assert_true(run.methods >= 1000 && run.instances >= 100 && run.checked_frames >= 5);
    id_map_each (slot, &run.images)
        assembly_close(slot->pointer);
    id_map_free(&run.images);
    interner_free(&run.paths);
    vector_free(&run.mappings);
    vector_free(&run.frames);
}

#define IN_DOTNET(version)                                                                         \
    {                                                                                              \
        ".NET " #version ": precompiled code is as in the rundown",                                \
            precompiled_code_is_as_in_the_rundown, NULL, NULL, #version                            \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_core_library_has_the_names_that_reflection_gives),
        cmocka_unit_test(names_are_the_same_wherever_the_assembly_is),
        cmocka_unit_test(a_file_that_is_replaced_or_cut_gives_no_more_names),
        cmocka_unit_test(lines_are_those_of_the_pdb_wherever_it_is),
        cmocka_unit_test(embedded_pdbs_take_at_most_256_mib_together),
        cmocka_unit_test(the_pdb_of_another_build_is_not_used),
        cmocka_unit_test(a_compressed_assembly_is_left_to_the_reader_of_memory),
        IN_DOTNET(6),
        IN_DOTNET(7),
        IN_DOTNET(8),
        IN_DOTNET(9),
        IN_DOTNET(10),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Malformed assemblies, and forms that no installed tool makes, for which stand-ins are written
// from the formats' documents.
#include "assembly_files.h"
#include "assembly_questions.h"

#define WORDS(out, ...)                                                                            \
    buffer_append(out, (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}))
#define BYTES(out, ...)                                                                            \
    buffer_append(out, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static struct buffer *at(struct buffer *out, size_t offset) {
    assert_true(out->size <= offset);
    while (out->size < offset)
        buffer_append_char(out, 0);
    return out;
}

// The assembly Late as it is while it is built: all indices are wide, and Box's methods were not
// defined in a row. It refers to Gone and to itself, so that it can serve as a manifest too.
static void append_metadata(struct buffer *whole) {
    static const char strings[][8] = {"",     "Box`1", "Lid",  "Hinge", "Open",
                                      "Lift", "Close", "Late", "Gone"};
    enum {
        BOX = 8,
        LID = 16,
        HINGE = 24,
        OPEN = 32,
        LIFT = 40,
        CLOSE = 48,
        LATE = 56,
        GONE = 64
    };
    SCOPED_TEXT bytes = {0};
    struct buffer *out = &bytes;
    buffer_append_text(out, "BSJB");
    WORDS(out, 0x10001, 0, 0, 4 << 16, 0, 0);
    buffer_append(out, "#JTD\0\0\0", 8);
    WORDS(out, 96, sizeof strings);
    buffer_append(out, "#Strings\0\0\0", 12);
    WORDS(out, 176, 8);
    buffer_append(out, "#Blob\0\0", 8);
    WORDS(out, 192, 288);
    buffer_append(out, "#-\0", 4);
    buffer_append(at(out, 96), strings, sizeof strings);
    BYTES(at(out, 176), 0, 4, 0x20, 1, 0x01, 0x08); // void (int32)
    WORDS(at(out, 192), 0, 2, 1 << 2 | 1 << 5 | 1 << 6, 1 | 1 << 3 | 1 << 9, 0, 0, 3, 3, 3, 1, 2,
          2);
    WORDS(out, 1, BOX, 0, 0, 1, 1, 2, LID, 0, 0, 1, 3, 2, HINGE, 0, 0, 1, 4); // TypeDef
    WORDS(out, 1, 3, 2);                                                      // MethodPtr
    WORDS(out, 0, 0, OPEN, 1, 1, 0, 0, LIFT, 1, 1, 0, 0, CLOSE, 1, 1);        // MethodDef
    WORDS(out, 0, 0, 0, 0, 0, LATE, 0);                                       // Assembly
    WORDS(out, 0, 0, 0, 0, GONE, 0, 0, 0, 0, 0, 0, LATE, 0, 0);               // AssemblyRef
    WORDS(out, 3, 2, 2, 1);                                                   // NestedClass
    uint32_t size = (uint32_t)out->size - 192;
    memcpy(out->bytes + 76, &size, sizeof size);
    buffer_append(whole, out->bytes, out->size);
}

// A composite image for arm64, of Gone and Late. Each RVA is also its offset.
static struct buffer composite_image(void) {
    struct buffer image = {0}, *out = &image;
    buffer_append_text(out, "MZ");
    WORDS(at(out, 0x3c), 0x40, 'P' | 'E' << 8, 0xd11d | 1 << 16, 0, 0, 0, 240, 0x20b);
    WORDS(at(out, 0xc8), 0x200, 40);                   // where the exports are
    WORDS(at(out, 0x150), 0x800, 0x200, 0x800, 0x200); // the section
    WORDS(at(out, 0x218), 1, 0x228, 0x22c, 0x230, 0x240, 0x234, 0);
    buffer_append(out, "RTR_HEADER\0\0RTR", 16);
    WORDS(out, 9 | 1 << 16, 2, 5, 102, 0x300, 40, 109, 0x340, 18, 112, 0x400, 0x200, 115, 0x360, 32,
          120, 0x380, 8);
    // Functions of 32 bytes: Gone's, Lift, its funclet, an instance of Close, and Lift's cold part.
    enum {
        PACKED = 8 << 2 | 1
    };
    WORDS(at(out, 0x300), 0x800, PACKED, 0x820, PACKED, 0x840, 0x330, 0x880, PACKED, 0x900, PACKED);
    WORDS(at(out, 0x330), 8);
    BYTES(at(out, 0x340), 0, 2, 4, 0, 2, 0x40, 0x3f, 3, 0x15, 0x12, 1 << 2, 1, 0x3f, 3, 0x12,
          3 << 2, 3, 3 << 2);
    WORDS(at(out, 0x360), 0, 0, 0x390, 20, 0, 0, 0x3b0, 20);
    WORDS(at(out, 0x380), 4, 1);
    WORDS(at(out, 0x390), 0, 1, 103, 0x3d0, 4);
    WORDS(at(out, 0x3b0), 0, 1, 103, 0x3d4, 4);
    BYTES(at(out, 0x3d0), 1 << 3, 1, 0 << 3, 0 << 2, 2 << 3, 1, 1 << 3, 1 << 2);
    append_metadata(at(out, 0x400));
    at(out, 0xa00);
    return image;
}

static struct assembly *open_bytes(const struct buffer *bytes, uint64_t offset) {
    struct assembly *assembly;
    struct error *error =
        assembly_open_file(file_holding(bytes->bytes, bytes->size), offset, &assembly);
    assert_true(!error == !!assembly);
    error_free(error);
    return assembly;
}

static struct assembly *find_by_name(void *assembly, const char *name) {
    return strcmp(assembly_name(assembly), name) == 0 ? assembly : NULL;
}

static void expect_code(const struct buffer *bytes, uint32_t rva, const char *expected) {
    struct assembly *image = open_bytes(bytes, 0), *late;
    struct block_of_memory memory = block_of_memory(0, bytes->bytes, bytes->size);
    assert_ok(assembly_open_memory(&memory.remote, 0x400, ASSEMBLY_METADATA, &late));
    SCOPED_TEXT text = {0};
    struct precompiled found;
    enum precompiled_finding finding =
        ready_to_run_find(image, rva, (struct assembly_finder){find_by_name, late}, &found, &text);
    if (finding == PRECOMPILED_METHOD) {
        buffer_append_char(&text, '.');
        assert_true(assembly_append_method(found.assembly, found.row, &text, &text));
    } else {
        text.size = 0;
    }
    if (finding != PRECOMPILED_NOTHING)
        buffer_printf(&text, " %x-%x+%x", found.start, found.end, found.start_in_method);
    assert_string_equal(buffer_text(&text), expected);
    assembly_close(image);
    assembly_close(late);
}

TEST(a_stand_in_for_a_composite_image_of_arm64_is_named) {
    SCOPED_TEXT image = composite_image();
    expect_code(&image, 0x7ff, "");
    expect_code(&image, 0x800, " 800-820+0");
    expect_code(&image, 0x820, "Box`1+Lid.Liftvoid (int32) 820-860+0");
    expect_code(&image, 0x85f, "Box`1+Lid.Liftvoid (int32) 820-860+0");
    expect_code(&image, 0x860, "");
    expect_code(&image, 0x880, "Box`1[Box`1+Lid+Hinge].Closevoid (int32) 880-8a0+0");
    expect_code(&image, 0x910, "Box`1+Lid.Liftvoid (int32) 900-920+40");
    expect_code(&image, 0x920, "");
}

TEST(code_whose_entry_is_in_doubt_does_not_get_another_name) {
    SCOPED_TEXT image = composite_image();
    image.bytes[0x350] = 2; // the instance's method is not one of its type
    expect_code(&image, 0x880, " 880-8a0+0");
    image.bytes[0x348] = 0x77; // its signature cannot be read, so it would pass for a funclet
    expect_code(&image, 0x880, " 880-8a0+0");
    image.bytes[0x3d3] = 1 << 2; // two methods claim one function
    expect_code(&image, 0x820, " 820-840+0");

    SCOPED_TEXT second = composite_image();
    second.bytes[0x3d5] = 0x7f; // the entry of Lift lies outside its table
    expect_code(&second, 0x800, " 800-820+0");
}

enum {
    ROUNDS = 300
};

static struct answers ask(const struct buffer *bytes, uint64_t offset, const struct buffer *pdb,
                          struct assembly *other) {
    struct assembly *assembly = open_bytes(bytes, offset);
    if (!assembly)
        return (struct answers){0};
    pdb_open(assembly, pdb ? file_holding(pdb->bytes, pdb->size) : -1);
    struct answers answers = ask_everything(assembly, other, (uint32_t)bytes->size / 256);
    assert_false(answers.is_unsound);
    assembly_close(assembly);
    return answers;
}

// Damages or cuts `victim`, which is the image or the PDB. Returns what the whole ones answer.
static struct answers withstand(struct buffer *image, uint64_t offset, struct buffer *pdb,
                                struct buffer *victim) {
    SCOPED_TEXT stand_in = composite_image(), whole = {0};
    struct block_of_memory memory = block_of_memory(0, stand_in.bytes, stand_in.size);
    struct assembly *other;
    assert_ok(assembly_open_memory(&memory.remote, 0x400, ASSEMBLY_METADATA, &other));
    struct answers before = ask(image, offset, pdb, other);
    buffer_append(&whole, victim->bytes, victim->size);
    for (uint64_t round = 0, seed = 18; round < ROUNDS; round++) {
        // Headers are at the start of a file, and a program's list is at its end.
        size_t size = round % 3 ? 256 : whole.size, start = round % 3 == 1 ? whole.size - size : 0;
        random_damage(&seed, victim->bytes + start, size,
                      1 + (unsigned)random_below(&seed, size / 64));
        if (round % 10 == 0)
            victim->size = random_below(&seed, whole.size);
        ask(image, offset, pdb, other);
        victim->size = 0;
        buffer_append(victim, whole.bytes, whole.size);
    }
    assembly_close(other);
    return before;
}

TEST(malformed_metadata_and_pdbs_do_no_harm) {
    SCOPED_TEXT image = contents_of(BUILT("Specimen.dll")),
                pdb = contents_of(BUILT("Specimen.pdb"));
    SCOPED_TEXT embedded = contents_of(BUILT("Embedded.dll"));
    assert_true(withstand(&image, 0, &pdb, &image).names >= 10);
    assert_true(withstand(&image, 0, &pdb, &pdb).lines >= 5);
    assert_true(withstand(&embedded, 0, NULL, &embedded).lines >= 5);
}

TEST(malformed_precompiled_code_does_no_harm) {
    SCOPED_TEXT real = contents_of(FRAMEWORK("System.ObjectModel.dll")), made = composite_image();
    assert_true(withstand(&real, 0, NULL, &real).il_offsets >= 10);
    assert_true(withstand(&made, 0, NULL, &made).precompiled >= 10);
}

TEST(a_malformed_single_file_program_does_no_harm) {
    SCOPED_TEXT program = contents_of(BUILT("single")), part = contents_of(BUILT("Specimen.dll"));
    const char *start = memmem(program.bytes, program.size, part.bytes, part.size);
    assert_true(withstand(&program, (uint64_t)(start - program.bytes), NULL, &program).lines >= 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stand_in_for_a_composite_image_of_arm64_is_named),
        cmocka_unit_test(code_whose_entry_is_in_doubt_does_not_get_another_name),
        cmocka_unit_test(malformed_metadata_and_pdbs_do_no_harm),
        cmocka_unit_test(malformed_precompiled_code_does_no_harm),
        cmocka_unit_test(a_malformed_single_file_program_does_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

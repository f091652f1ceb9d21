// Parses DDR blobs that are built here, in the format of OMR's ddrgen:
//
//   header     u32 version; u8 sizes of a bool and a word; 2 bytes; u32 bytes of structures;
//              u32 bytes of names; u32 count of structures
//   structure  u32 name, superclass, size, count of fields and count of constants; then those
//   field      u32 name, type and offset
//   constant   u32 name; u64 value
//   name       u16 length, and the bytes padded to an even count
#include "../../core/support.h"

#include "base/buffer.h"
#include "layout_fields.h"

enum {
    HEADER_SIZE = 20,
    LEFT_OUT = -1,
};

struct field {
    const char *type, *name;
    int64_t number;
};

// As they are in every release.
static const struct field FIXED[] = {
    {"J9VMThread", "javaVM", 8},
    {"J9VMThread", "arg0EA", 16},
    {"J9VMThread", "sp", 32},
    {"J9VMThread", "pc", 40},
    {"J9VMThread", "literals", 48},
    {"J9JavaStack", "end", 0},
    {"J9VMEntryLocalStorage", "oldEntryLocalStorage", 0},
    {"J9VMEntryLocalStorage", "i2jState", 16},
    {"J9Method", "bytecodes", 0},
    {"J9Method", "constantPool", 8},
    {"J9ConstantPool", "ramClass", 0},
    {"J9ConstantPool", "romConstantPool", 8},
    {"J9Class", "romClass", 8},
    {"J9ROMClass", "className", 8},
    {"J9ROMMethod", "tempCount", 18},
    {"J9JITExceptionTable", "ramMethod", 32},
    {"J9JITExceptionTable", "totalFrameSize", 72},
    {"J9JITExceptionTable", "flags", 96},
    {"J9JITExceptionTable", "gcStackAtlas", 112},
    {"J9JITExceptionTable", "inlinedCalls", 120},
    {"J9JITStackAtlas", "numberOfMaps", 16},
};

enum {
    FIRST_FIXED = COUNT_OF(LAYOUT_FIELDS),
    FIELDS = FIRST_FIXED + COUNT_OF(FIXED),
};

struct vm {
    struct field fields[FIELDS];
};

static struct vm usual_vm(void) {
    struct vm vm;
    for (size_t index = 0; index < FIRST_FIXED; index++)
        vm.fields[index] = (struct field){LAYOUT_FIELDS[index].type, LAYOUT_FIELDS[index].field,
                                          LAYOUT_FIELDS[index].type ? 200 + 8 * (int)index : 0};
    memcpy(vm.fields + FIRST_FIXED, FIXED, sizeof FIXED);
    return vm;
}

static void put(struct buffer *bytes, size_t number) {
    buffer_append(bytes, &(uint32_t){(uint32_t)number}, sizeof(uint32_t));
}

static void put_named(struct buffer *bytes, struct buffer *names, const char *name, size_t second,
                      size_t third) {
    size_t size = strlen(name);
    put(bytes, names->size);
    put(bytes, second);
    put(bytes, third);
    buffer_append(names, &(uint16_t){(uint16_t)size}, sizeof(uint16_t));
    buffer_append(names, name, size + size % 2);
}

// Each structure also has a field that nothing wants, and a constant for each field, of its name.
static void put_structure(struct buffer *bytes, struct buffer *names, const struct vm *vm,
                          const char *type, const char *name) {
    SCOPED(buffer_free) struct buffer fields = {0}, constants = {0};
    size_t size = 4096, count = 0;
    put_named(&fields, names, "spare", 0, 1);
    for (const struct field *field = vm->fields; field < vm->fields + FIELDS; field++) {
        if (!field->type || strcmp(field->type, type) != 0)
            continue;
        if (!field->name && field->number == LEFT_OUT)
            name = "Renamed";
        if (!field->name) {
            size = (size_t)field->number;
            continue;
        }
        put_named(&constants, names, field->name, 3, 5);
        if (field->number != LEFT_OUT)
            put_named(&fields, names, field->name, 0, (size_t)field->number + (name != type));
        count++;
    }
    put_named(bytes, names, name, UINT32_MAX, size);
    put(bytes, fields.size / 12);
    put(bytes, count);
    buffer_append(bytes, fields.bytes, fields.size);
    buffer_append(bytes, buffer_text(&constants), constants.size);
}

// Before each structure comes one with a longer name, and the same fields in other places.
static struct buffer build(const struct vm *vm) {
    SCOPED(buffer_free) struct buffer structures = {0}, names = {0}, decoy = {0};
    size_t count = 0;
    for (const struct field *field = vm->fields; field < vm->fields + FIELDS; field++) {
        const struct field *first = vm->fields;
        while (field->type && (!first->type || strcmp(first->type, field->type) != 0))
            first++;
        if (!field->type || first != field)
            continue;
        decoy.size = 0;
        buffer_printf(&decoy, "%sHead", field->type);
        put_structure(&structures, &names, vm, field->type, buffer_text(&decoy));
        put_structure(&structures, &names, vm, field->type, field->type);
        count += 2;
    }
    struct buffer blob = {0};
    const size_t header[] = {1, 1 | 8 << 8 | 1 << 16, structures.size, names.size, count};
    for (size_t index = 0; index < COUNT_OF(header); index++)
        put(&blob, header[index]);
    buffer_append(&blob, structures.bytes, structures.size);
    buffer_append(&blob, names.bytes, names.size);
    return blob;
}

// From a block of just that size, so that the sanitizer sees a read past its end.
static struct error *parse_bytes(const char *bytes, size_t size, struct j9_layout *layout) {
    SCOPED_FREE char *exact = xreallocarray(NULL, size, 1);
    return j9_layout_parse(size ? memcpy(exact, bytes, size) : NULL, size, layout);
}

static struct error *parse(const struct vm *vm, struct j9_layout *layout) {
    SCOPED(buffer_free) struct buffer blob = build(vm);
    return parse_bytes(blob.bytes, blob.size, layout);
}

static void expect_layout(const struct vm *vm) {
    struct j9_layout layout;
    memset(&layout, 0xee, sizeof layout);
    assert_ok(parse(vm, &layout));
    for (size_t index = 0; index < FIRST_FIXED; index++)
        assert_int_equal(*layout_number(&layout, &LAYOUT_FIELDS[index]),
                         vm->fields[index].number == LEFT_OUT ? 0 : vm->fields[index].number);
}

static void expect_refusal(const struct vm *vm, const struct field *field) {
    SCOPED(buffer_free) struct buffer name = {0};
    buffer_printf(&name, "%s.%s", field->type, field->name ? field->name : "");
    assert_fails(parse(vm, &(struct j9_layout){0}), "unsupported", buffer_text(&name));
}

TEST(each_number_comes_from_the_field_of_its_name) {
    struct vm vm = usual_vm();
    expect_layout(&vm);
}

TEST(a_missing_field_is_named_unless_it_is_optional) {
    for (size_t index = 0; index < FIELDS; index++) {
        struct vm vm = usual_vm();
        vm.fields[index].number = LEFT_OUT;
        if (index < FIRST_FIXED && LAYOUT_FIELDS[index].is_optional)
            expect_layout(&vm);
        else
            expect_refusal(&vm, &vm.fields[index]);
    }
}

TEST(a_fixed_field_that_has_moved_is_named_and_so_is_a_huge_offset) {
    for (size_t index = 0; index < FIELDS; index++) {
        struct vm vm = usual_vm();
        vm.fields[index].number += index < FIRST_FIXED ? INT32_MAX : 8;
        if (vm.fields[index].type)
            expect_refusal(&vm, &vm.fields[index]);
    }
}

TEST(a_blob_that_is_cut_anywhere_is_refused) {
    struct vm vm = usual_vm();
    SCOPED(buffer_free) struct buffer blob = build(&vm);
    for (size_t size = 0; size < blob.size; size++)
        assert_fails(parse_bytes(blob.bytes, size, &(struct j9_layout){0}), "unsupported",
                     "j9ddr.dat");
}

TEST(other_formats_and_huge_counts_are_refused) {
    // The second huge count, times the 12 bytes of a field, wraps around to 8.
    const uint32_t huge = UINT32_MAX, wrapping = 0x15555556, of_32_bits = 1 | 4 << 8;
    const uint32_t changes[][2] = {{0, 2},
                                   {0, 1 << 24},
                                   {4, of_32_bits},
                                   {8, huge},
                                   {12, huge},
                                   {16, huge},
                                   {HEADER_SIZE + 12, huge},
                                   {HEADER_SIZE + 12, wrapping},
                                   {HEADER_SIZE + 16, huge},
                                   {HEADER_SIZE + 16, wrapping}};
    for (size_t index = 0; index < COUNT_OF(changes); index++) {
        struct vm vm = usual_vm();
        SCOPED(buffer_free) struct buffer blob = build(&vm);
        memcpy(blob.bytes + changes[index][0], &changes[index][1], sizeof(uint32_t));
        assert_fails(parse_bytes(blob.bytes, blob.size, &(struct j9_layout){0}), "unsupported",
                     "j9ddr.dat");
    }
}

TEST(damaged_and_random_bytes_give_a_refusal_or_small_offsets) {
    struct vm vm = usual_vm();
    SCOPED(buffer_free) struct buffer blob = build(&vm);
    SCOPED_FREE char *damaged = xcalloc(blob.size, 1);
    uint64_t seed = 17;
    unsigned accepted = 0, rounds = 1000;
    for (unsigned round = 0; round < rounds; round++) {
        memcpy(damaged, blob.bytes, blob.size);
        for (size_t at = round % 20 ? HEADER_SIZE : 0; round % 10 == 0 && at < blob.size; at++)
            damaged[at] = (char)random_next(&seed);
        random_damage(&seed, damaged, blob.size, 1U << random_below(&seed, 6));
        struct j9_layout layout;
        struct error *error = j9_layout_parse(damaged, blob.size, &layout);
        accepted += !error;
        for (size_t index = 0; !error && index < FIRST_FIXED; index++)
            assert_true(*layout_number(&layout, &LAYOUT_FIELDS[index]) <= 1 << 20);
        if (error)
            assert_fails(error, "unsupported", "j9ddr.dat");
    }
    assert_in_range(accepted, rounds / 20, rounds - rounds / 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_number_comes_from_the_field_of_its_name),
        cmocka_unit_test(a_missing_field_is_named_unless_it_is_optional),
        cmocka_unit_test(a_fixed_field_that_has_moved_is_named_and_so_is_a_huge_offset),
        cmocka_unit_test(a_blob_that_is_cut_anywhere_is_refused),
        cmocka_unit_test(other_formats_and_huge_counts_are_refused),
        cmocka_unit_test(damaged_and_random_bytes_give_a_refusal_or_small_offsets)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

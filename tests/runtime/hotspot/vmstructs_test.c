// Tables laid out by hand in a block of memory. tests/runtime/hotspot/memory_test.lua reads real
// JVMs.
#include "runtime/hotspot/vmstructs.h"

#include <stdio.h>
#include <string.h>

#include "../../core/support.h"
#include "base/memory.h"

enum {
    BASE = 0x70000000
};

struct image {
    struct remote remote;
    char bytes[8192];
    size_t used, reads;
    struct {
        char name[64];
        uint64_t address;
    } exports[32];
    size_t export_count;
    uint64_t heap, sweep_flag; // addresses of variables that tests change
};

static bool read_image(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    struct image *image = (struct image *)remote;
    image->reads++;
    if (address < BASE || address + size > BASE + sizeof image->bytes)
        return false;
    memcpy(bytes, image->bytes + (address - BASE), size);
    return true;
}

static uint64_t *export_named(struct image *image, const char *name) {
    for (size_t i = 0; i < image->export_count; i++)
        if (strcmp(image->exports[i].name, name) == 0)
            return &image->exports[i].address;
    return NULL;
}

static bool find_export(void *image, const char *name, uint64_t *address) {
    const uint64_t *found = export_named(image, name);
    *address = found ? *found : 0;
    return found != NULL;
}

static uint64_t put(struct image *image, const void *bytes, size_t size) {
    memcpy(image->bytes + image->used, bytes, size);
    image->used += size;
    return BASE + image->used - size;
}

static void poke(struct image *image, uint64_t address, uint64_t value) {
    memcpy(image->bytes + (address - BASE), &value, sizeof value);
}

#define WORD(value) put(image, &(uint64_t){value}, sizeof(uint64_t))
#define TEXT(text) put(image, text, sizeof(text))

static void put_export(struct image *image, const char *kind, const char *suffix, uint64_t value) {
    snprintf(image->exports[image->export_count].name, 64, "gHotSpotVM%s%s", kind, suffix);
    image->exports[image->export_count++].address = WORD(value);
}

static void put_table(struct image *image, const char *kind, const void *rows, size_t size,
                      const char *const *columns) {
    put_export(image, kind, "s", put(image, rows, size));
    uint64_t offset = 0;
    for (; *columns; columns++, offset += 8) {
        char suffix[40];
        snprintf(suffix, sizeof suffix, "Entry%sOffset", *columns);
        put_export(image, kind, suffix, offset);
    }
    put_export(image, kind, "EntryArrayStride", offset);
}

#define TABLE(kind, rows, ...)                                                                     \
    put_table(image, kind, rows, sizeof(rows), (const char *[]){__VA_ARGS__, NULL})

static void build(struct image *image) {
    *image = (struct image){.remote = {read_image}};
    image->heap = WORD(1);
    image->sweep_flag = WORD(1);
    uint64_t flags[][3] = {{TEXT("Sweep"), 0, image->sweep_flag},
                           {TEXT("Depth"), 1, WORD(0xfffffffe)},
                           {TEXT("Log"), 8, WORD(TEXT("gc.log"))},
                           {0}};
    uint64_t version = TEXT("Abstract_VM_Version"), flag = TEXT("JVMFlag");
    uint64_t fields[][6] = {
        {TEXT("Blob"), TEXT("_size"), TEXT("int"), 0, 24, 0},
        {TEXT("Universe"), TEXT("_collectedHeap"), 0, 1, 0, image->heap},
        {version, TEXT("_vm_major_version"), 0, 1, 0, WORD(21)},
        {version, TEXT("_vm_security_version"), 0, 1, 0, WORD(4)},
        {version, TEXT("_s_vm_release"), 0, 1, 0, WORD(TEXT("21.0.4+7"))},
        {flag, TEXT("flags"), 0, 1, 0, WORD(put(image, flags, sizeof flags))},
        {flag, TEXT("numFlags"), 0, 1, 0, WORD(COUNT_OF(flags))},
        {flag, TEXT("_name"), 0, 0, 0, 0},
        {flag, TEXT("_type"), TEXT("int"), 0, 8, 0},
        {flag, TEXT("_addr"), 0, 0, 16, 0},
        {0},
    };
    uint64_t types[][3] = {
        {flag, 0, 24}, {TEXT("nmethod"), TEXT("Blob"), 200}, {TEXT("Loop"), TEXT("Loop"), 1}, {0}};
    uint64_t ints[][2] = {{TEXT("EntryBci"), 0xffffffff}, {0}};
    uint64_t longs[][2] = {{TEXT("mask"), 1ULL << 40}, {0}};
    TABLE("Struct", fields, "TypeName", "FieldName", "TypeString", "IsStatic", "Offset", "Address");
    TABLE("Type", types, "TypeName", "SuperclassName", "Size");
    TABLE("IntConstant", ints, "Name", "Value");
    TABLE("LongConstant", longs, "Name", "Value");
}

static struct error *load(struct image *image, struct vmstructs **vm) {
    return vmstructs_load(&image->remote, (struct vm_exports){find_export, image}, vm);
}

TEST(finds_fields_types_and_constants_in_one_read_a_page) {
    struct image image;
    struct vmstructs *vm;
    build(&image);
    assert_ok(load(&image, &vm));
    assert_in_range(image.reads, 1, 2);

    assert_int_equal(vmstructs_field(vm, "nmethod", "_size")->offset, 24);
    assert_string_equal(vmstructs_field(vm, "Blob", "_size")->type, "int");
    assert_int_equal(vmstructs_field(vm, "Universe", "_collectedHeap")->address, image.heap);
    assert_null(vmstructs_field(vm, "Loop", "_size"));
    uint64_t size;
    assert_true(vmstructs_type_size(vm, "nmethod", &size) && size == 200);
    int64_t value;
    assert_true(vmstructs_constant(vm, "EntryBci", &value) && value == -1);
    assert_true(vmstructs_constant(vm, "mask", &value) && value == 1LL << 40);
    assert_false(vmstructs_constant(vm, "nmethod", &value));
    assert_int_equal(vmstructs_version(vm).major, 21);
    assert_string_equal(vmstructs_version(vm).release, "21.0.4+7");
    vmstructs_free(vm);
}

TEST(flags_are_read_live) {
    struct image image;
    struct vmstructs *vm;
    struct vm_flag flag;
    build(&image);
    assert_ok(load(&image, &vm));
    assert_ok(vmstructs_flag(vm, "Sweep", &flag));
    assert_true(flag.kind == VM_FLAG_BOOLEAN && flag.integer == 1);
    poke(&image, image.sweep_flag, 0xff00);
    assert_ok(vmstructs_flag(vm, "Sweep", &flag));
    assert_int_equal(flag.integer, 0);
    assert_ok(vmstructs_flag(vm, "Depth", &flag));
    assert_int_equal(flag.integer, -2);
    assert_ok(vmstructs_flag(vm, "Log", &flag));
    assert_string_equal(flag.text, "gc.log");
    assert_fails(vmstructs_flag(vm, "Absent", &flag), "ENOENT", "Absent");
    vmstructs_free(vm);
}

TEST(a_starting_jvm_is_told_from_one_that_is_not_understood) {
    struct image image;
    struct vmstructs *vm;
    build(&image);
    poke(&image, image.heap, 0);
    assert_fails(load(&image, &vm), "starting", "starting");
    poke(&image, *export_named(&image, "gHotSpotVMStructs"), 0x1200); // not yet relocated
    assert_fails(load(&image, &vm), "starting", "starting");

    build(&image);
    poke(&image, *export_named(&image, "gHotSpotVMTypeEntrySizeOffset"), 4000);
    assert_fails(load(&image, &vm), "unsupported", "layout");
    image.export_count = 0;
    assert_fails(load(&image, &vm), "unsupported", "gHotSpotVMStructs");
}

// Every word is a pointer to a short string, so no table ends.
static bool read_endless(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    if (read_image(remote, address, bytes, size))
        return true;
    for (size_t at = 0; at + 8 <= size; at += 8)
        memcpy((char *)bytes + at, &(uint64_t){BASE}, 8);
    return true;
}

TEST(an_endless_table_is_refused) {
    struct image image;
    struct vmstructs *vm;
    build(&image);
    image.remote.read = read_endless;
    poke(&image, *export_named(&image, "gHotSpotVMStructs"), 2ULL * BASE);
    assert_fails(load(&image, &vm), "unsupported", "endless");
}

TEST(damaged_memory_gives_tables_or_an_error) {
    unsigned loaded = 0, refused = 0;
    for (uint64_t round = 1; round <= 3000; round++) {
        struct image image;
        struct vmstructs *vm;
        uint64_t seed = round;
        build(&image);
        random_damage(&seed, image.bytes, image.used, 1 + (unsigned)random_below(&seed, 6));
        struct error *error = load(&image, &vm);
        if (error) {
            assert_true(!strcmp(error->code, "starting") || !strcmp(error->code, "unsupported"));
            error_free(error);
            refused++;
            continue;
        }
        struct vm_flag flag;
        error_free(vmstructs_flag(vm, "Log", &flag));
        error_free(vmstructs_flag(vm, "Depth", &flag));
        vmstructs_field(vm, "nmethod", "_absent");
        vmstructs_free(vm);
        loaded++;
    }
    assert_true(loaded > 100 && refused > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_fields_types_and_constants_in_one_read_a_page),
        cmocka_unit_test(flags_are_read_live),
        cmocka_unit_test(a_starting_jvm_is_told_from_one_that_is_not_understood),
        cmocka_unit_test(an_endless_table_is_refused),
        cmocka_unit_test(damaged_memory_gives_tables_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Copies HotSpot's tables out of the process.
#include "runtime/hotspot/vmstructs_state.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"
#include "unwind/reader.h"

// Each is many times what any JDK needs.
enum {
    MOST_ENTRIES = 16384,
    LARGEST_STRIDE = 1024,
    LONGEST_NAME = 512,
    MOST_BYTES_READ = 16 << 20,
};

// In the order of JVMFlag::FlagType, for JDKs that store a flag's type as a number.
static const struct flag_type FLAG_TYPES[] = {
    {"bool", VM_FLAG_BOOLEAN, 1, false},   {"int", VM_FLAG_INTEGER, 4, true},
    {"uint", VM_FLAG_INTEGER, 4, false},   {"intx", VM_FLAG_INTEGER, 8, true},
    {"uintx", VM_FLAG_INTEGER, 8, false},  {"uint64_t", VM_FLAG_INTEGER, 8, false},
    {"size_t", VM_FLAG_INTEGER, 8, false}, {"double", VM_FLAG_REAL, 8, false},
    {"ccstr", VM_FLAG_TEXT, 8, false},     {"ccstrlist", VM_FLAG_TEXT, 8, false},
};

struct loader {
    struct vmstructs *vm;
    struct vm_exports exports;
    struct remote_cache cache;
    struct reader reader; // of the cache
};

// The string that the pointer at `address` leads to; "" for NULL.
static const char *load_name(struct loader *loader, uint64_t address) {
    char name[LONGEST_NAME];
    uint64_t pointer = read_word(&loader->reader, address);
    if (!pointer)
        return "";
    if (remote_read_text(&loader->cache.remote, pointer, name, sizeof name))
        return interner_keep(&loader->vm->names, name);
    loader->reader.failed = true;
    return "";
}

static struct error *starting(void) {
    return error_new("starting", "the JVM is still starting");
}

static struct error *not_understood(const char *what) {
    return error_new("unsupported", "the JVM's %s cannot be understood", what);
}

enum {
    MOST_COLUMNS = 6
};

struct table {
    const char *kind; // as in gHotSpotVM<kind>s
    const char *columns[MOST_COLUMNS];
    // `at` holds the address of each column in one row.
    struct entry (*read_row)(struct loader *loader, const uint64_t *at);
};

static struct entry read_field(struct loader *loader, const uint64_t *at) {
    return (struct entry){
        ENTRY_FIELD, load_name(loader, at[0]), load_name(loader, at[1]),
        .field = {load_name(loader, at[2]), read_integer(&loader->reader, at[3], 4) != 0,
                  read_word(&loader->reader, at[4]), read_word(&loader->reader, at[5])}};
}

static struct entry read_type(struct loader *loader, const uint64_t *at) {
    return (struct entry){ENTRY_TYPE, load_name(loader, at[0]), "",
                          .type = {load_name(loader, at[1]), read_word(&loader->reader, at[2])}};
}

static struct entry read_int_constant(struct loader *loader, const uint64_t *at) {
    return (struct entry){ENTRY_CONSTANT, load_name(loader, at[0]), "",
                          .constant = (int32_t)read_integer(&loader->reader, at[1], 4)};
}

static struct entry read_long_constant(struct loader *loader, const uint64_t *at) {
    return (struct entry){ENTRY_CONSTANT, load_name(loader, at[0]), "",
                          .constant = (int64_t)read_word(&loader->reader, at[1])};
}

static const struct table TABLES[] = {
    {"Struct",
     {"TypeName", "FieldName", "TypeString", "IsStatic", "Offset", "Address"},
     read_field},
    {"Type", {"TypeName", "SuperclassName", "Size"}, read_type},
    {"IntConstant", {"Name", "Value"}, read_int_constant},
    {"LongConstant", {"Name", "Value"}, read_long_constant},
};

PRINTF_LIKE(3)
static struct error *load_export(struct loader *loader, uint64_t *value, const char *format, ...) {
    char name[LONGEST_NAME];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);

    uint64_t address;
    if (!loader->exports.find(loader->exports.context, name, &address))
        return error_new("unsupported", "libjvm.so does not export %s", name);
    // The dynamic loader maps a library's data after its first page.
    return remote_read_pointer(&loader->cache.remote, address, value) ? NULL : starting();
}

static struct error *load_table(struct loader *loader, const struct table *table) {
    uint64_t rows = 0, stride = 0, at[MOST_COLUMNS] = {0};
    TRY(load_export(loader, &rows, "gHotSpotVM%ss", table->kind));
    TRY(load_export(loader, &stride, "gHotSpotVM%sEntryArrayStride", table->kind));
    // Until the library is relocated and its constructors have run, these are zero or lead nowhere.
    uint64_t first_word;
    if (!stride || !remote_read_pointer(&loader->cache.remote, rows, &first_word) || !first_word)
        return starting();
    if (stride > LARGEST_STRIDE)
        return not_understood("table layout");
    for (size_t i = 0; i < MOST_COLUMNS && table->columns[i]; i++) {
        TRY(load_export(loader, &at[i], "gHotSpotVM%sEntry%sOffset", table->kind,
                        table->columns[i]));
        if (at[i] >= stride)
            return not_understood("table layout");
        at[i] += rows;
    }

    for (size_t row = 0; row < MOST_ENTRIES && !loader->reader.failed; row++) {
        if (!read_word(&loader->reader, at[0]) && !loader->reader.failed)
            return NULL;
        vector_push(&loader->vm->entries, table->read_row(loader, at));
        for (size_t i = 0; i < MOST_COLUMNS; i++)
            at[i] += stride;
    }
    return error_new("unsupported", "the JVM's table gHotSpotVM%ss is damaged or endless",
                     table->kind);
}

static struct error *need_field(const struct vmstructs *vm, const char *type, const char *name,
                                struct vm_field *field) {
    const struct vm_field *found = vmstructs_field(vm, type, name);
    if (!found)
        return error_new("unsupported", "the JVM's tables lack %s::%s", type, name);
    *field = *found;
    return NULL;
}

// The heap is made after the options are read; before that, flags still show their defaults.
static struct error *check_started(struct loader *loader) {
    struct vm_field heap = {0};
    TRY(need_field(loader->vm, "Universe", "_collectedHeap", &heap));
    if (read_word(&loader->reader, heap.address))
        return NULL;
    return loader->reader.failed ? not_understood("heap") : starting();
}

static struct error *load_version(struct loader *loader) {
    struct vmstructs *vm = loader->vm;
    struct vm_field major = {0}, release = {0};
    TRY(need_field(vm, "Abstract_VM_Version", "_vm_major_version", &major));
    TRY(need_field(vm, "Abstract_VM_Version", "_s_vm_release", &release));
    vm->version.major = (unsigned)read_integer(&loader->reader, major.address, 4);
    vm->version.release = load_name(loader, release.address);
    // Up to JDK 8, which had HotSpot 25, the VM was numbered apart and had no security version.
    if (!vmstructs_field(vm, "Abstract_VM_Version", "_vm_security_version"))
        vm->version.major -= 25 - 8;
    return loader->reader.failed ? not_understood("version") : NULL;
}

static const struct flag_type *load_flag_type(struct loader *loader, uint64_t address,
                                              bool is_number) {
    if (is_number) {
        uint64_t number = read_integer(&loader->reader, address, 4);
        return number < COUNT_OF(FLAG_TYPES) ? &FLAG_TYPES[number] : NULL;
    }
    const char *name = load_name(loader, address);
    for (size_t i = 0; i < COUNT_OF(FLAG_TYPES); i++)
        if (strcmp(name, FLAG_TYPES[i].name) == 0)
            return &FLAG_TYPES[i];
    return NULL;
}

static struct error *load_flags(struct loader *loader) {
    struct vmstructs *vm = loader->vm;
    const char *class = vmstructs_field(vm, "Flag", "flags") ? "Flag" : "JVMFlag";
    struct vm_field array = {0}, length = {0}, name = {0}, type = {.type = ""}, value = {0};
    TRY(need_field(vm, class, "flags", &array));
    TRY(need_field(vm, class, "numFlags", &length));
    TRY(need_field(vm, class, "_name", &name));
    TRY(need_field(vm, class, "_type", &type));
    TRY(need_field(vm, class, "_addr", &value));
    bool type_is_number = strcmp(type.type, "int") == 0;

    uint64_t stride, at = read_word(&loader->reader, array.address);
    uint64_t count = read_word(&loader->reader, length.address);
    if (!vmstructs_type_size(vm, class, &stride) || count > MOST_ENTRIES)
        return not_understood("list of flags");
    for (; count > 0 && !loader->reader.failed; count--, at += stride) {
        struct entry entry = {ENTRY_FLAG, load_name(loader, at + name.offset), "",
                              .flag = {load_flag_type(loader, at + type.offset, type_is_number),
                                       read_word(&loader->reader, at + value.offset)}};
        if (entry.name[0] && entry.flag.address)
            vector_push(&vm->entries, entry);
    }
    vmstructs_sort(vm);
    return loader->reader.failed ? not_understood("list of flags") : NULL;
}

static struct error *load_all(struct loader *loader) {
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        TRY(load_table(loader, &TABLES[i]));
    if (loader->vm->entries.count == 0)
        return not_understood("table layout");
    vmstructs_sort(loader->vm);
    TRY(check_started(loader));
    TRY(load_version(loader));
    return load_flags(loader);
}

struct error *vmstructs_load(struct remote *memory, struct vm_exports exports,
                             struct vmstructs **vm) {
    struct loader loader = {.vm = xcalloc(1, sizeof *loader.vm),
                            .exports = exports,
                            .cache = remote_cache_new(memory, MOST_BYTES_READ)};
    loader.reader.memory = &loader.cache.remote;
    loader.vm->memory = memory;
    struct error *error = load_all(&loader);
    remote_cache_free(&loader.cache);
    if (error)
        vmstructs_free(loader.vm);
    *vm = error ? NULL : loader.vm;
    return error;
}

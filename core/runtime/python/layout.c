#include "runtime/python/layout.h"

#include <stdio.h>

#include "base/memory.h"
#include "elf/elf_file.h"

enum {
    OLDEST = 8,
    FIRST_DESCRIBED = 13,
    NEWEST = 15,

    SLOTS = 128,
    FREE_THREADED_SLOT = 2,
    LONGER_HEADER = 16, // without a GIL
};

// From 3.13 the runtime starts with a table of offsets, whose own order changes with each version.
#define SLOT_MARK 0x8000
#define SLOT(index) (SLOT_MARK | (index))

// clang-format off
#define FIELD(name, ...) {offsetof(struct py_offsets, name), {__VA_ARGS__}}
static const struct {
    size_t field;
    uint16_t by_version[NEWEST - OLDEST + 1];
} OFFSETS[] = {
    //                       3.8  3.9 3.10 3.11 3.12      3.13      3.14      3.15
    FIELD(first_interpreter,  32,  32,  32,  40,  40,  SLOT(5),  SLOT(5),  SLOT(5)),
    FIELD(next_interpreter,    0,   0,   0,   0,   0,  SLOT(8),  SLOT(8),  SLOT(8)),
    FIELD(first_thread,        8,   8,   8,  16,  72,  SLOT(9),  SLOT(9),  SLOT(9)),
    FIELD(modules,            56, 856, 856, 888, 944, SLOT(11), SLOT(12), SLOT(12)),
    FIELD(collector,           0,   0,   0,   0,   0, SLOT(10), SLOT(11), SLOT(11)),
    FIELD(is_collecting,     544, 816, 816, 848, 312, SLOT(72), SLOT(82), SLOT(95)),
    FIELD(next_thread,         8,   8,   8,   8,   8, SLOT(21), SLOT(24), SLOT(24)),
    FIELD(thread_id,         176, 176, 176, 152, 136, SLOT(24), SLOT(27), SLOT(30)),
    FIELD(newest_frame,       24,  24,  24,  56,  56, SLOT(23), SLOT(26), SLOT(26)),
    FIELD(caller,             24,  24,  24,  48,   8, SLOT(29), SLOT(32), SLOT(40)),
    FIELD(code,               32,  32,  32,  32,   0, SLOT(30), SLOT(33), SLOT(41)),
    FIELD(position,          104, 104,  96,  56,  56, SLOT(31), SLOT(34), SLOT(42)),
    FIELD(owner,               0,   0,   0,  68,  70, SLOT(33), SLOT(36), SLOT(44)),
    FIELD(code_copy,           0,   0,   0,   0,   0,        0, SLOT(38), SLOT(46)),
    FIELD(file,              104, 104, 104, 112, 112, SLOT(35), SLOT(40), SLOT(48)),
    FIELD(name,              112, 112, 112, 128, 128, SLOT(37), SLOT(42), SLOT(50)),
    FIELD(lines,             120, 120, 120, 136, 136, SLOT(38), SLOT(43), SLOT(51)),
    FIELD(first_line,         40,  40,  40,  72,  68, SLOT(39), SLOT(44), SLOT(52)),
    FIELD(bytecode,            0,   0,   0, 184, 192, SLOT(43), SLOT(48), SLOT(56)),
    FIELD(code_copies,         0,   0,   0,   0,   0,        0, SLOT(49), SLOT(57)),
    FIELD(shared_keys,       872, 864, 872, 872, 880,      880,      880,      888),
};
// clang-format on

static bool exports(const struct elf_image *image, const char *name) {
    uint64_t ignored;
    return elf_image_find_export(image, name, &ignored);
}

bool py_is_interpreter(const struct elf_image *image) {
    return exports(image, "_PyEval_EvalFrameDefault") && exports(image, "_PyRuntime");
}

static bool read_variable(const struct elf_image *image, const char *name, void *bytes,
                          size_t size) {
    uint64_t address;
    GElf_Phdr part;
    if (!elf_image_find_export(image, name, &address))
        return false;
    for (int index = 0; gelf_getphdr(elf_image_handle(image), index, &part); index++)
        if (part.p_type == PT_LOAD && address - part.p_vaddr < part.p_filesz)
            return elf_file_read(elf_image_file(image), address - part.p_vaddr + part.p_offset,
                                 bytes, size);
    return false;
}

static uint64_t end_of(const struct elf_image *image) {
    uint64_t end = 0;
    GElf_Phdr part;
    for (int index = 0; gelf_getphdr(elf_image_handle(image), index, &part); index++)
        if (part.p_type == PT_LOAD)
            end = part.p_vaddr + part.p_memsz;
    return end;
}

// Finds the minor version before 3.11, where no variable holds it. Each version added new exported
// functions, so this counts one function of each.
static unsigned early_minor(const struct elf_image *image) {
    static const char *const brought[] = {"PyConfig_Read", "PyCMethod_New", "PyIter_Send"};
    unsigned minor = OLDEST - 1;
    for (size_t index = 0; index < COUNT_OF(brought); index++)
        minor += exports(image, brought[index]);
    return minor;
}

static bool take_offsets(struct py_layout *layout, const uint64_t *table) {
    for (size_t index = 0; index < COUNT_OF(OFFSETS); index++) {
        uint64_t offset = OFFSETS[index].by_version[layout->minor - OLDEST];
        if (offset & SLOT_MARK)
            offset = table[offset - SLOT_MARK];
        if (offset > UINT16_MAX)
            return false;
        *(uint16_t *)((char *)&layout->at + OFFSETS[index].field) = (uint16_t)offset;
    }
    return layout->minor < FIRST_DESCRIBED || memcmp(table, "xdebugpy", sizeof *table) == 0;
}

struct error *py_layout_read(const struct elf_image *image, struct py_layout *layout) {
    *layout = (struct py_layout){.end = end_of(image)};
    elf_image_find_export(image, "_PyRuntime", &layout->runtime);
    struct {
        uint8_t release, patch, minor, major;
    } version = {.major = 3};
    bool is_stated = read_variable(image, "Py_Version", &version, sizeof version);
    layout->minor = is_stated ? version.minor : early_minor(image);
    uint64_t table[SLOTS] = {0};
    if (layout->minor >= FIRST_DESCRIBED && read_variable(image, "_PyRuntime", table, sizeof table))
        layout->is_free_threaded = table[FREE_THREADED_SLOT];
    snprintf(layout->version, sizeof layout->version, is_stated ? "%u.%u.%u%s" : "%u.%u",
             version.major, layout->minor, version.patch, layout->is_free_threaded ? "t" : "");

    if (version.major != 3 || layout->minor < OLDEST || layout->minor > NEWEST)
        return error_new("unsupported", "it is Python %s, and jitprof reads 3.%d to 3.%d",
                         layout->version, OLDEST, NEWEST);
    if (!elf_image_file(image)->is_64_bit)
        return error_new("unsupported", "it is a 32-bit Python");
    if (!take_offsets(layout, table))
        return error_new("unsupported", "this build of Python %s has an unknown table of offsets",
                         layout->version);
    layout->header = 2 * sizeof(uint64_t);
    if (layout->is_free_threaded) {
        layout->header += LONGER_HEADER;
        layout->at.shared_keys += LONGER_HEADER;
    }
    return NULL;
}

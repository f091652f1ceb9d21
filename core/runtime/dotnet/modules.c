#include "runtime/dotnet/modules.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "linux/proc_scan.h"
#include "linux/root.h"
#include "runtime/dotnet/code.h"
#include "runtime/dotnet/emitted.h"
#include "runtime/dotnet/pdb.h"

enum {
    ASSEMBLY_IMAGE = 8,
    LAYOUT_BASE = 8,
    LAYOUT_FLAGS = 20,
    IS_MAPPED = 1,
    // An image begins with its path, as an SString.
    PATH_FLAGS = 8,
    PATH_TEXT = 16,
    ENCODING_MASK = 7,
    IS_UTF16 = 4,

    LARGEST_RUNTIME = 256 << 20,
    MOST_MODULES = 2048,
};

struct clr_module {
    struct assembly *assembly; // NULL if it cannot be read
    struct buffer path;        // as the process sees it; empty where that is not known
    struct emitted emitted;
    uint64_t checked_for; // the description for which `emitted` was last known to be current
    bool has_sought_pdb;
};

static void close_module(struct clr_module *module) {
    assembly_close(module->assembly);
    emitted_close(&module->emitted);
    buffer_free(&module->path);
    *module = (struct clr_module){0};
}

static void close_all(struct id_map *modules) {
    id_map_each (slot, modules) {
        close_module(slot->pointer);
        free(slot->pointer);
    }
    id_map_free(modules);
}

void clr_close_modules(struct clr *clr) {
    close_all(&clr->lasting_modules);
    close_all(&clr->passing_modules);
    interner_free(&clr->sought);
}

void clr_modules_begin_batch(struct clr *clr) {
    close_all(&clr->passing_modules);
    if (clr->lasting_modules.count > MOST_MODULES / 2)
        clr_close_modules(clr);
}

// A module's key is its image's address, its importer's with this bit, or its mapping's inverted.
#define EMITTED_KEY (UINT64_C(1) << 62)

// Code that is never freed uses only modules that are never unloaded. The modules of collectible
// code may be unloaded at any time.
static struct clr_module *module_at(struct clr *clr, uint64_t key) {
    struct id_map *modules = clr->reads_collectible ? &clr->passing_modules : &clr->lasting_modules;
    struct clr_module *module = id_map_get_pointer(&clr->lasting_modules, key);
    if (!module)
        module = id_map_get_pointer(modules, key);
    if (!module && modules->count < MOST_MODULES) {
        module = xcalloc(1, sizeof *module);
        id_map_set_pointer(modules, key, module);
    }
    return module;
}

static struct clr_module *open_image(struct clr *clr, uint64_t base, enum assembly_layout layout) {
    struct clr_module *module = base < EMITTED_KEY ? module_at(clr, base) : NULL;
    if (module && !module->assembly)
        error_free(assembly_open_memory(clr->live, base, layout, &module->assembly));
    return module && module->assembly ? module : NULL;
}

static struct assembly *open_emitted(struct clr *clr, uint64_t importer) {
    if (!importer || importer >= EMITTED_KEY)
        return NULL;
    struct clr_module *module = module_at(clr, importer | EMITTED_KEY);
    if (!module)
        return NULL;
    bool is_current = module->assembly && (module->checked_for == clr->descriptions ||
                                           emitted_is_current(&module->emitted));
    if (!is_current)
        close_module(module);
    module->checked_for = clr->descriptions;
    if (!is_current && emitted_open(&module->emitted, clr, importer))
        error_free(
            assembly_open_memory(&module->emitted.remote, 0, ASSEMBLY_METADATA, &module->assembly));
    return module->assembly;
}

static void read_path(const struct clr *clr, uint64_t image, struct buffer *path) {
    struct reader reader = clr_reader(clr);
    bool is_wide = (read_integer(&reader, image + PATH_FLAGS, 4) & ENCODING_MASK) == IS_UTF16;
    uint64_t at = read_word(&reader, image + PATH_TEXT);
    for (uint64_t unit; path->size < PATH_MAX && (unit = read_integer(&reader, at, 1 + is_wide));) {
        at += 1 + is_wide;
        if (!is_wide)
            buffer_append_char(path, (char)unit);
        else if (text_append_utf16(path, (uint16_t)unit, (uint16_t)read_integer(&reader, at, 2)))
            at += 2;
    }
}

// Returns a module's PEAssembly. An earlier member is a mutex, which is one word longer in glibc
// for arm64, so two offsets are tried there. The right pointer leads to an object whose vtable is
// in the runtime's file.
static uint64_t read_assembly(const struct clr *clr, uint64_t module) {
    for (uint64_t shift = 0; shift <= FOR_THIS_MACHINE(0, WORD); shift += WORD) {
        struct reader reader = clr_reader(clr);
        uint64_t assembly = read_word(&reader, module + clr->layout.module.assembly + shift);
        if (read_word(&reader, assembly) - clr->layout.bias < LARGEST_RUNTIME && !reader.failed)
            return assembly;
    }
    return 0;
}

struct assembly *clr_module_assembly(struct clr *clr, uint64_t address) {
    struct reader reader = clr_reader(clr);
    uint64_t assembly = read_assembly(clr, address);
    uint64_t image = read_word(&reader, assembly + ASSEMBLY_IMAGE);
    if (!image)
        return open_emitted(clr, read_word(&reader, assembly + clr->layout.module.importer));
    uint64_t loaded = read_word(&reader, image + clr->layout.module.loaded_image);
    uint64_t base = read_word(&reader, loaded + LAYOUT_BASE);
    bool is_mapped = read_integer(&reader, loaded + LAYOUT_FLAGS, 4) & IS_MAPPED;
    if (reader.failed)
        return NULL;
    struct clr_module *module = open_image(clr, base, is_mapped ? ASSEMBLY_MAPPED : ASSEMBLY_FLAT);
    if (module && !module->path.size)
        read_path(clr, image, &module->path);
    return module ? module->assembly : NULL;
}

struct assembly *clr_image_assembly(struct clr *clr, const struct clr_section *section) {
    struct clr_module *module = open_image(clr, section->start, ASSEMBLY_MAPPED);
    if (module && !module->path.size)
        clr_module_assembly(clr, section->owner);
    return module ? module->assembly : NULL;
}

// A file that has changed since the process was first read may not be the one that it has mapped.
static int open_unchanged(const struct clr *clr, const char *path) {
    SCOPED_FD int fd = -1;
    struct stat file;
    if (clr->root >= 0)
        error_free(root_open_file(clr->root, path, &fd));
    if (fd < 0 || fstat(fd, &file) != 0)
        return -1;
    uint64_t changed =
        (uint64_t)file.st_ctim.tv_sec * NS_PER_SECOND + (uint64_t)file.st_ctim.tv_nsec;
    return changed < clr->attached_on ? take_fd(&fd) : -1;
}

struct assembly *clr_file_assembly(struct clr *clr, uint64_t mapping, const char *path,
                                   uint64_t offset) {
    struct clr_module *module = module_at(clr, ~mapping);
    if (module && !module->path.size) {
        buffer_append_text(&module->path, path);
        int fd = open_unchanged(clr, path);
        if (fd >= 0)
            error_free(assembly_open_file(fd, offset, &module->assembly));
    }
    return module ? module->assembly : NULL;
}

static struct assembly *find_open(const struct clr *clr, const char *name) {
    id_map_each (slot, &clr->lasting_modules) {
        const struct clr_module *module = slot->pointer;
        if (module->assembly && !module->emitted.database &&
            strcmp(assembly_name(module->assembly), name) == 0)
            return module->assembly;
    }
    return NULL;
}

const char *clr_assembly_path(const struct clr *clr, const struct assembly *assembly) {
    const struct id_map *maps[] = {&clr->lasting_modules, &clr->passing_modules};
    for (size_t index = 0; assembly && index < COUNT_OF(maps); index++) {
        id_map_each (slot, maps[index]) {
            struct clr_module *module = slot->pointer;
            if (module->assembly == assembly)
                return buffer_text(&module->path);
        }
    }
    return NULL;
}

struct seeking {
    struct clr *clr;
    const char *file_name;
    struct assembly *found;
};

// The assemblies of a composite image have no code of their own, and so no section. Those of a
// single-file program have no file.
static void open_if_sought(void *context, const struct proc_mapping *mapping) {
    struct seeking *seeking = context;
    struct clr_section section;
    if (seeking->found || !mapping->inode)
        return;
    bool is_sought = text_ends_with(mapping->path, seeking->file_name);
    if (!is_sought && text_ends_with(mapping->path, ".dll"))
        return;
    if (clr_find_section(seeking->clr, mapping->start, &section) && section.kind == CLR_IMAGE)
        clr_image_assembly(seeking->clr, &section);
    if (is_sought)
        seeking->found = clr_file_assembly(seeking->clr, mapping->start, mapping->path, 0);
}

static struct assembly *find_by_name(void *context, const char *name) {
    struct clr *clr = context;
    struct assembly *found = find_open(clr, name);
    size_t sought_before = clr->sought.entries.count;
    if (found || clr->reads_collectible || interner_add_text(&clr->sought, name) < sought_before)
        return found;
    SCOPED(buffer_free) struct buffer file_name = {0};
    buffer_printf(&file_name, "/%s.dll", name);
    proc_each_mapping(clr->pid, open_if_sought, &(struct seeking){clr, file_name.bytes, NULL});
    return find_open(clr, name);
}

struct assembly_finder clr_assembly_finder(struct clr *clr) {
    return (struct assembly_finder){find_by_name, clr};
}

static void open_pdb_among(const struct clr *clr, const struct id_map *modules,
                           const struct assembly *assembly) {
    id_map_each (slot, modules) {
        struct clr_module *module = slot->pointer;
        if (module->assembly != assembly || module->has_sought_pdb)
            continue;
        module->has_sought_pdb = true;
        const char *dll = buffer_text(&module->path), *dot = strrchr(dll, '.');
        SCOPED(buffer_free) struct buffer path = {0};
        buffer_printf(&path, "%.*s.pdb", dot ? (int)(dot - dll) : 0, dll);
        int fd = -1;
        if (dot && clr->root >= 0)
            error_free(root_open_file(clr->root, path.bytes, &fd));
        pdb_open(module->assembly, fd);
    }
}

void clr_open_pdb(struct clr *clr, const struct assembly *assembly) {
    open_pdb_among(clr, &clr->lasting_modules, assembly);
    open_pdb_among(clr, &clr->passing_modules, assembly);
}

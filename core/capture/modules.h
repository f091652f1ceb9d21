// Finds and holds the ELF file behind each mapping, so that it stays readable after it is deleted
// or its container is gone.
#pragma once

#include "base/id_map.h"
#include "base/interner.h"
#include "base/vector.h"
#include "perf/record.h"
#include "elf/elf_image.h"

// An image under one of the paths that it was mapped by.
struct module_file {
    const struct elf_image *image;
    char *path;
};

struct modules {
    int root;                   // the target's root, for processes that have already exited; or -1
    struct interner identities; // device and inode
    struct id_map images;       // by identity
    VECTOR(struct elf_image *) overwritten; // mappings may still point to these
    bool has_news; // a file was overwritten, so live mappings of it need another look
    struct elf_image *vdso;
    VECTOR(struct module_origin *) origins;
    VECTOR(char *) debug_folders;
    struct interner known_files; // identity and path
    VECTOR(struct module_file) files;
};

void modules_open(struct modules *modules, uint32_t target_pid);
void modules_close(struct modules *modules);

// Another place to look for debug files, besides the target's root and /usr/lib/debug.
void modules_add_debug_folder(struct modules *modules, const char *path);

// NULL when the mapping holds no ELF file, or the file that it held at the record's time cannot be
// reached.
struct elf_image *modules_find(struct modules *modules, const struct record *record);

// Whether a file was overwritten since the last call. Its live mappings then hold the new contents.
bool modules_take_news(struct modules *modules);

// The first file from `*position` on that was on a sample's stack, or NULL. Moves past it.
const struct module_file *modules_next_hit(const struct modules *modules, size_t *position);

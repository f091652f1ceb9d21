// Finds and holds the ELF file behind each mapping, so that it stays readable after it is deleted
// or its container is gone.
#pragma once

#include "base/id_map.h"
#include "base/vector.h"
#include "elf/elf_image.h"
#include "perf/record.h"
#include "perf/tasks.h"

struct modules {
    int root;            // the target's root, for processes that have already exited; or -1
    struct id_map files; // `struct module` by device and inode
    VECTOR(struct module *) overwritten; // mappings may still point to these
    bool has_news; // a file was overwritten, so live mappings of it need another look
    // Whether containers share one image of a file from a common layer. Each overlay mount shows
    // that file under its own device number. A shared image must not have twins.
    bool shares_layers;
    struct elf_image *vdso;
    VECTOR(char *) debug_folders;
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

// Closes the shared files of containers that have ended, which would keep their mounts alive. Such
// a file's image goes on reading through another container.
void modules_leave_containers(struct modules *modules, const struct tasks *running);

// Closes every file whose image is not among the keys of `used`.
void modules_evict(struct modules *modules, const struct id_map *used);

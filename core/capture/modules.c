#include "capture/modules.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "elf/debug_search.h"
#include "linux/root.h"
#include "unwind/remote.h"

enum {
    PROC_PATH_SIZE = 96
};

struct module {
    struct elf_image *image;
    uint64_t device;
    int own_fd;                     // if the image is another module's; else -1
    uint32_t first_pid, latest_pid; // that mapped it
    // Where it was first seen, which is where its debug file is looked for.
    const struct modules *modules;
    uint32_t tid;
    char path[];
};

static int open_root(uint32_t pid) {
    char path[PROC_PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%u/root", pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void modules_open(struct modules *modules, uint32_t target_pid) {
    *modules = (struct modules){.root = open_root(target_pid)};
}

static bool borrows(const struct module *module) {
    return module->own_fd >= 0;
}

static bool close_unless_used(struct module *module, const struct id_map *used) {
    if (id_map_get(used, (uintptr_t)module->image))
        return false;
    if (!borrows(module))
        elf_image_close(module->image);
    release_fd(&module->own_fd);
    free(module);
    return true;
}

void modules_evict(struct modules *modules, const struct id_map *used) {
    struct id_map kept = {0};
    id_map_each (slot, &modules->files)
        if (!close_unless_used(slot->pointer, used))
            id_map_set_pointer(&kept, slot->key, slot->pointer);
    id_map_free(&modules->files);
    modules->files = kept;

    size_t count = 0;
    vector_each (module, &modules->overwritten)
        if (!close_unless_used(*module, used))
            modules->overwritten.items[count++] = *module;
    modules->overwritten.count = count;
}

void modules_close(struct modules *modules) {
    modules_evict(modules, &(struct id_map){0});
    vector_free(&modules->overwritten);
    elf_image_close(modules->vdso);
    modules->vdso = NULL;
    vector_each (folder, &modules->debug_folders)
        free(*folder);
    vector_free(&modules->debug_folders);
    release_fd(&modules->root);
}

void modules_add_debug_folder(struct modules *modules, const char *path) {
    vector_push(&modules->debug_folders, xstrdup(path));
}

// Overlay file systems report a device of their own, and may put a layer in the inode's high bits.
static bool has_inode(int fd, const struct mmap_record *mmap) {
    struct stat file;
    return fstat(fd, &file) == 0 && (uint32_t)file.st_ino == (uint32_t)mmap->inode;
}

static bool read_link(const char *link, char target[PATH_MAX]) {
    ssize_t length = readlink(link, target, PATH_MAX - 1);
    target[length > 0 ? length : 0] = '\0';
    return length > 0;
}

// Opens a mapped file through a link in /proc, and checks that it is the record's file. Another may
// have been mapped there since the record was written.
static int open_link(const char *link, const struct mmap_record *mmap) {
    SCOPED_FD int fd = -1;
    error_free(file_open_regular(link, &fd));
    char target[PATH_MAX];
    bool same = fd >= 0 && (has_inode(fd, mmap) ||
                            (read_link(link, target) && strcmp(target, mmap->path) == 0));
    return same ? take_fd(&fd) : -1;
}

static int open_under(int root, const char *path, const struct mmap_record *mmap) {
    SCOPED_FD int fd = -1;
    if (root >= 0)
        error_free(root_open_file(root, path, &fd));
    return fd >= 0 && has_inode(fd, mmap) ? take_fd(&fd) : -1;
}

// For a process in a chroot, /proc/PID/maps gives paths as they are outside of it.
static const char *path_in_jail(uint32_t tid, const char *path) {
    char link[PROC_PATH_SIZE], jail[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%u/root", tid);
    return read_link(link, jail) && text_starts_with(path, jail) ? path + strlen(jail) : path;
}

// Only privileged users may follow this link, which also reaches deleted files.
static int open_mapped(uint32_t tid, const struct mmap_record *mmap) {
    char link[PROC_PATH_SIZE];
    snprintf(link, sizeof link, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, mmap->start,
             mmap->start + mmap->length);
    return open_link(link, mmap);
}

static int open_through(uint32_t tid, const struct mmap_record *mmap) {
    int fd = open_mapped(tid, mmap);
    if (fd >= 0)
        return fd;
    SCOPED_FD int root = open_root(tid);
    fd = open_under(root, mmap->path, mmap);
    if (fd < 0)
        fd = open_under(root, path_in_jail(tid, mmap->path), mmap);
    char link[PROC_PATH_SIZE];
    snprintf(link, sizeof link, "/proc/%u/exe", tid);
    return fd >= 0 ? fd : open_link(link, mmap);
}

static bool search_debug_file(void *context, const struct debug_query *query) {
    const struct module *origin = context;
    vector_each (folder, &origin->modules->debug_folders)
        if (debug_search_tree(query, *folder, origin->path) ||
            debug_search_files(query, *folder, origin->path))
            return true;
    SCOPED_FD int root = open_root(origin->tid);
    return debug_search_root(query, root >= 0 ? root : origin->modules->root,
                             path_in_jail(origin->tid, origin->path)) ||
           debug_search_tree(query, SYSTEM_DEBUG_FOLDER, origin->path);
}

static bool is_same_time(struct timespec one, struct timespec other) {
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

static bool is_file_of(const struct elf_image *image, int fd, const struct stat *status) {
    const struct stat *known = &elf_image_file(image)->when_opened;
    uint8_t head[ELF_HEAD_SIZE] = {0};
    return known->st_ino == status->st_ino && known->st_size == status->st_size &&
           is_same_time(known->st_mtim, status->st_mtim) &&
           is_same_time(known->st_ctim, status->st_ctim) && pread(fd, head, sizeof head, 0) > 0 &&
           elf_image_has_head(image, head);
}

static bool module_is_current(const struct module *module) {
    struct stat status;
    if (borrows(module) &&
        (fstat(module->own_fd, &status) < 0 || !is_file_of(module->image, module->own_fd, &status)))
        return false;
    return elf_image_is_current(module->image);
}

static bool is_in_use(const struct module *module, const struct tasks *running) {
    return tasks_process(running, module->first_pid) || tasks_process(running, module->latest_pid);
}

static void hand_over(struct module *owner, struct module *heir) {
    if (dup3(heir->own_fd, elf_image_file(owner->image)->fd, O_CLOEXEC) < 0)
        return;
    owner->own_fd = take_fd(&heir->own_fd);
    elf_image_set_debug_finder(heir->image, (struct debug_finder){search_debug_file, heir});
}

void modules_leave_containers(struct modules *modules, const struct tasks *running) {
    if (!modules->shares_layers)
        return;
    SCOPED(id_map_free) struct id_map heirs = {0};
    id_map_each (slot, &modules->files) {
        struct module *module = slot->pointer;
        if (borrows(module) && is_in_use(module, running))
            id_map_set_pointer(&heirs, (uintptr_t)module->image, module);
    }
    struct id_map kept = {0};
    id_map_each (slot, &modules->files) {
        struct module *module = slot->pointer;
        bool is_left = !is_in_use(module, running);
        struct module *heir = id_map_get_pointer(&heirs, (uintptr_t)module->image);
        if (is_left && !borrows(module) && heir && module_is_current(heir))
            hand_over(module, heir);
        if (is_left && borrows(module))
            close_unless_used(module, &(struct id_map){0});
        else
            id_map_set_pointer(&kept, slot->key, module);
    }
    id_map_free(&modules->files);
    modules->files = kept;
}

// The image of the same file, as another container has it.
static struct elf_image *find_shared(const struct modules *modules, int fd) {
    struct stat status;
    if (!modules->shares_layers || fstat(fd, &status) < 0)
        return NULL;
    id_map_each (slot, &modules->files) {
        const struct module *module = slot->pointer;
        if (!borrows(module) && is_file_of(module->image, fd, &status) &&
            elf_image_is_current(module->image))
            return module->image;
    }
    return NULL;
}

static void retire(struct modules *modules, uint64_t key) {
    vector_push(&modules->overwritten, id_map_get_pointer(&modules->files, key));
    id_map_set_pointer(&modules->files, key, NULL);
}

static struct module *open_module(struct modules *modules, const struct record *record) {
    const struct mmap_record *mmap = &record->mmap;
    int fd = open_through(record->tid, mmap);
    if (fd < 0 && record->tid != record->pid)
        fd = open_through(record->pid, mmap);
    if (fd < 0)
        fd = open_under(modules->root, mmap->path, mmap);
    struct elf_image *image = fd >= 0 ? find_shared(modules, fd) : NULL;
    if (fd >= 0 && !image)
        error_free(elf_image_open(take_fd(&fd), &image));
    if (!image)
        return NULL;
    size_t size = strlen(mmap->path) + 1;
    struct module *module = xcalloc(1, sizeof *module + size);
    *module = (struct module){.image = image,
                              .device = id_pair(mmap->major, mmap->minor),
                              .own_fd = fd,
                              .first_pid = record->pid,
                              .modules = modules,
                              .tid = record->tid};
    memcpy(module->path, mmap->path, size);
    if (!borrows(module))
        elf_image_set_debug_finder(image, (struct debug_finder){search_debug_file, module});
    return module;
}

static struct elf_image *current_image(struct modules *modules, const struct record *record) {
    uint64_t device = id_pair(record->mmap.major, record->mmap.minor);
    uint64_t key = record->mmap.inode ^ device * UINT64_C(0x9e3779b97f4a7c15);
    struct module *module = id_map_get_pointer(&modules->files, key);
    if (module && module->device == device && module_is_current(module)) {
        module->latest_pid = record->pid;
        return module->image;
    }
    if (module) {
        retire(modules, key);
        modules->has_news = true;
    }
    module = open_module(modules, record);
    id_map_set_pointer(&modules->files, key, module);
    return module ? module->image : NULL;
}

// A record is read some time after the mapping was made, and the file may have changed in between.
// Deleting a file changes its status too, but leaves its contents.
static bool was_written_after(const struct elf_image *image, uint64_t time) {
    const struct stat *status = &elf_image_file(image)->when_opened;
    struct timespec stamp = status->st_nlink ? status->st_ctim : status->st_mtim;
    uint64_t written = (uint64_t)stamp.tv_sec * NS_PER_SECOND + (uint64_t)stamp.tv_nsec;
    // A stamp in the future, from another machine's clock, wraps around and counts as old.
    uint64_t records_age = clock_now() - time;
    return clock_read(CLOCK_REALTIME) - written < records_age;
}

// On an overlay file system, a process keeps the old contents of a file that is written to.
static bool holds_other_contents(const struct elf_image *image, const struct record *record) {
    const struct mmap_record *mmap = &record->mmap;
    uint64_t bias, head_address;
    if (!elf_image_bias(image, mmap->start, mmap->length, mmap->offset, &bias) ||
        !elf_image_address_of_offset(image, 0, &head_address))
        return false;
    SCOPED(remote_process_close) struct remote_process process = {.memory_file = -1};
    error_free(remote_process_open(&process, (pid_t)record->tid));
    uint8_t head[ELF_HEAD_SIZE];
    if (!remote_read(&process.remote, bias + head_address, head, sizeof head) ||
        memcmp(head, ELFMAG, SELFMAG) != 0 || elf_image_has_head(image, head))
        return false;
    // Unless the mapping is still there, the head may be that of a later one.
    SCOPED_FD int still_mapped = open_mapped(record->tid, mmap);
    return still_mapped >= 0;
}

struct elf_image *modules_find(struct modules *modules, const struct record *record) {
    const struct mmap_record *mmap = &record->mmap;
    // A 32-bit process has a different vDSO.
    if (strcmp(mmap->path, "[vdso]") == 0 && mmap->start > UINT32_MAX) {
        if (!modules->vdso)
            error_free(elf_image_open_vdso(&modules->vdso));
        return modules->vdso;
    }
    if (!mmap->inode || mapping_path_is_anonymous(mmap->path))
        return NULL;

    struct elf_image *image = current_image(modules, record);
    if (!image || holds_other_contents(image, record))
        return NULL;
    if (was_written_after(image, record->time)) {
        modules->has_news = true;
        return NULL;
    }
    return image;
}

bool modules_take_news(struct modules *modules) {
    id_map_each (slot, &modules->files) {
        const struct module *module = slot->pointer;
        if (!borrows(module) && elf_image_take_hit(module->image) &&
            !elf_image_is_current(module->image)) {
            retire(modules, slot->key);
            modules->has_news = true;
            break; // The table has changed. Any others are found by the look that follows.
        }
    }
    bool has_news = modules->has_news;
    modules->has_news = false;
    return has_news;
}

#include "bolt/watched_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/memory.h"

struct probe {
    struct watched_file *file;
    uint64_t address;
};

static struct file_id id_of(const struct statx *status) {
    return (struct file_id){status->stx_dev_major, status->stx_dev_minor, status->stx_ino};
}

static void note_mapping(void *context, const struct proc_mapping *mapping) {
    struct probe *probe = context;
    if (mapping->start == probe->address)
        probe->file->in_maps = (struct file_id){mapping->major, mapping->minor, mapping->inode};
}

static void note_record(void *context, const struct record *record) {
    struct probe *probe = context;
    const struct mmap_record *mmap = &record->mmap;
    if (record->type == PERF_RECORD_MMAP2 && mmap->start == probe->address)
        probe->file->in_records = (struct file_id){mmap->major, mmap->minor, mmap->inode};
}

// Maps the file here for a moment, to see how a mapping of it is described.
static struct error *learn_mapped_ids(struct watched_file *file, struct source *source) {
    uint32_t self = (uint32_t)gettid();
    struct source_scope scope = {.pids = &(id_list){&self, 1, 1}, .is_trial = true};
    TRY(source_attach(source, &scope));
    // This fails on a noexec mount. Nothing runs from there, and stat's numbers stand.
    void *memory = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file->fd, 0);
    source_detach(source, scope.group);
    if (memory != MAP_FAILED) {
        struct probe probe = {file, (uintptr_t)memory};
        proc_each_code_mapping((uint32_t)getpid(), note_mapping, &probe);
        source_drain(source, UINT64_MAX, (struct record_sink){note_record, &probe});
        munmap(memory, 1);
    }
    return NULL;
}

struct error *watched_file_open(struct watched_file *file, const char *path,
                                struct source *source) {
    struct statx status;
    file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file->fd < 0 || statx(file->fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_INO, &status) < 0) {
        struct error *error = error_errno("cannot open %s", path);
        error->code = "binary-unreadable";
        return error;
    }
    if (!S_ISREG(status.stx_mode))
        return error_new("binary-unreadable", "%s is not a regular file", path);
    file->in_stat = file->in_maps = file->in_records = id_of(&status);
    return learn_mapped_ids(file, source);
}

struct library_search {
    const struct watched_file *file;
    enum execution execution;
};

static void note_library(void *context, const struct proc_mapping *mapping) {
    struct library_search *search = context;
    if (file_id_equal(search->file->in_maps,
                      (struct file_id){mapping->major, mapping->minor, mapping->inode}))
        search->execution = EXECUTES_FILE;
}

static enum execution library_execution(const struct watched_file *file, uint32_t pid) {
    struct library_search search = {file, EXECUTES_OTHER};
    if (pid != (uint32_t)getpid()) // another watch of ours may be probing the file
        proc_each_code_mapping(pid, note_library, &search);
    return search.execution;
}

enum execution watched_file_execution(const struct watched_file *file, uint32_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/exe", pid);
    struct statx status;
    // Without the flag, someone else's program on a dead network mount would block us.
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, &status) < 0)
        return errno == ENOENT || errno == ESRCH ? EXECUTES_NOTHING : EXECUTES_OTHER;
    if (file->is_library)
        return library_execution(file, pid);
    return file_id_equal(id_of(&status), file->in_stat) ? EXECUTES_FILE : EXECUTES_OTHER;
}

void watched_file_scan(const struct watched_file *file, id_list *pids) {
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (pid && watched_file_execution(file, pid) == EXECUTES_FILE)
            vector_push(pids, pid);
    }
    closedir(processes);
}

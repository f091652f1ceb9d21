// Recognises one file by device and inode. On overlayfs and btrfs, stat, /proc/PID/maps and perf's
// records can each give other numbers for it, so each is asked.
#pragma once

#include "linux/proc_scan.h"
#include "source/source.h"

struct file_id {
    uint32_t major, minor;
    uint64_t inode;
};

struct watched_file {
    int fd; // keeps the inode's number from going to another file
    struct file_id in_stat, in_maps, in_records;
    bool is_library; // then every process that has mapped its code counts as executing it
};

enum execution {
    EXECUTES_FILE,
    EXECUTES_OTHER, // or we may not know
    EXECUTES_NOTHING,
};

static inline bool file_id_equal(struct file_id left, struct file_id right) {
    return left.inode == right.inode && left.major == right.major && left.minor == right.minor;
}

// `source` is a standing one with nothing attached. Close `fd` in any case.
MUST_CHECK struct error *watched_file_open(struct watched_file *file, const char *path,
                                           struct source *source);

enum execution watched_file_execution(const struct watched_file *file, uint32_t pid);

// Appends every process that executes the file.
void watched_file_scan(const struct watched_file *file, id_list *pids);

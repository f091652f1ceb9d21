// Opens files that an untrusted process controls. A path may lead through any symbolic link and
// may name a FIFO or a device; it never leads out of the root, and only regular files are opened.
#pragma once

#include <stdbool.h>

#include "base/error.h"

// Opens a regular file for reading, as if the directory `root` were "/". Anything but a regular
// file is the error "not-regular".
MUST_CHECK struct error *root_open_file(int root, const char *path, int *fd);

// The same guard for a path of our own, such as /proc/PID/map_files/RANGE or /proc/PID/fd/N.
MUST_CHECK struct error *file_open_regular(const char *path, int *fd);

// The rest returns a descriptor, or -1 with errno set, and is safe to call after fork.

// An O_PATH descriptor of `path` inside `root`. `follow` applies to the last component only.
int root_resolve(int root, const char *path, bool follow);

// What root_resolve falls back on where the kernel, or a seccomp filter, has no openat2.
int root_walk(int root, const char *path, bool follow);

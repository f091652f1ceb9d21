#include "linux/root.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "linux/fork.h"

enum {
    MAX_LINKS = 40 // as in the kernel
};

// The walk never asks the kernel for "..", which a concurrent rename could lead out of the root.
// It shortens the path walked so far and starts again from the root.
struct walk {
    int root, at;
    char done[PATH_MAX]; // from the root to `at`, free of links and dots
    char left[PATH_MAX];
    unsigned links;
};

static bool fail_with(int errnum) {
    errno = errnum;
    return false;
}

static bool prepend(char *path, const char *prefix) {
    size_t size = strlen(path), prefix_size = strlen(prefix);
    if (size + prefix_size >= PATH_MAX)
        return fail_with(ENAMETOOLONG);
    memmove(path + prefix_size, path, size + 1);
    memmove(path, prefix, prefix_size);
    return true;
}

static bool walk_restart(struct walk *walk) {
    release_fd(&walk->at);
    walk->done[0] = '\0';
    walk->at = openat(walk->root, ".", O_PATH | O_CLOEXEC);
    return walk->at >= 0;
}

static bool walk_up(struct walk *walk) {
    char *slash = strrchr(walk->done, '/');
    if (slash)
        *slash = '\0';
    return prepend(walk->left, walk->done) && walk_restart(walk);
}

static bool walk_link(struct walk *walk, int link) {
    if (++walk->links > MAX_LINKS)
        return fail_with(ELOOP);
    char text[PATH_MAX];
    ssize_t size = readlinkat(link, "", text, sizeof text - 1);
    if (size < 0)
        return false;
    text[size] = '\0';
    return prepend(walk->left, text) && (text[0] != '/' || walk_restart(walk));
}

static bool walk_down(struct walk *walk, const char *name, bool follow) {
    SCOPED_FD int next = openat(walk->at, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (next < 0 || fstat(next, &status) < 0)
        return false;
    bool last = !walk->left[0];
    if (S_ISLNK(status.st_mode) && (follow || !last))
        return walk_link(walk, next);
    if (!last && !S_ISDIR(status.st_mode))
        return fail_with(ENOTDIR);
    size_t used = strlen(walk->done), size = strlen(name);
    if (used + 1 + size >= PATH_MAX)
        return fail_with(ENAMETOOLONG);
    walk->done[used] = '/';
    memcpy(walk->done + used + 1, name, size + 1);
    release_fd(&walk->at);
    walk->at = take_fd(&next);
    return true;
}

static bool walk_step(struct walk *walk, bool follow) {
    const char *start = walk->left + strspn(walk->left, "/");
    size_t size = strcspn(start, "/");
    if (size > NAME_MAX)
        return fail_with(ENAMETOOLONG);
    char name[NAME_MAX + 1];
    memcpy(name, start, size);
    name[size] = '\0';
    memmove(walk->left, start + size, strlen(start + size) + 1);
    if (!size || strcmp(name, ".") == 0)
        return true;
    return strcmp(name, "..") == 0 ? walk_up(walk) : walk_down(walk, name, follow);
}

int root_walk(int root, const char *path, bool follow) {
    struct walk walk = {.root = root, .at = -1};
    bool ok = path[0] ? prepend(walk.left, path) && walk_restart(&walk) : fail_with(ENOENT);
    while (ok && walk.left[0])
        ok = walk_step(&walk, follow);
    if (!ok)
        release_fd(&walk.at);
    return walk.at;
}

int root_resolve(int root, const char *path, bool follow) {
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW),
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    // EAGAIN: some rename or mount on the machine raced with a "..".
    if (fd < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN))
        return root_walk(root, path, follow);
    return fd;
}

// Merely opening a device can have effects, so the type is checked on an O_PATH descriptor.
static struct error *reopen_regular(int located, const char *path, int *fd) {
    *fd = -1;
    struct stat status;
    if (located < 0 || fstat(located, &status) < 0)
        return error_errno("cannot open %s", path);
    if (!S_ISREG(status.st_mode))
        return error_new("not-regular", "cannot open %s: not a regular file", path);
    *fd = open(descriptor_path(located).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return *fd < 0 ? error_errno("cannot open %s", path) : NULL;
}

struct error *root_open_file(int root, const char *path, int *fd) {
    SCOPED_FD int located = root_resolve(root, path, true);
    return reopen_regular(located, path, fd);
}

struct error *file_open_regular(const char *path, int *fd) {
    SCOPED_FD int located = open(path, O_PATH | O_CLOEXEC);
    return reopen_regular(located, path, fd);
}

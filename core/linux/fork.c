#include "linux/fork.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdalign.h>
#include <string.h>

#include "base/memory.h"

pid_t fork_with_signals_blocked(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid != 0)
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

static int descriptor_named(const char *name) {
    int fd = 0;
    for (; *name >= '0' && *name <= '9'; name++)
        fd = fd * 10 + (*name - '0');
    return *name ? -1 : fd;
}

static bool is_among(int fd, const int *list, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (list[i] == fd)
            return true;
    return false;
}

bool fork_close_descriptors(const int *keep, size_t count, bool keep_inheritable) {
    SCOPED_FD int directory = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return false;
    alignas(struct dirent64) char entries[4096];
    ssize_t size;
    while ((size = getdents64(directory, entries, sizeof entries)) > 0) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            at += entry->d_reclen;
            int fd = descriptor_named(entry->d_name);
            if (fd < 0 || fd == directory || is_among(fd, keep, count))
                continue;
            if (!keep_inheritable || (fcntl(fd, F_GETFD) & FD_CLOEXEC))
                close(fd);
        }
    }
    return size == 0;
}

struct descriptor_path descriptor_path(int fd) {
    struct descriptor_path path = {"/proc/self/fd/"};
    char *digit = path.text + strlen(path.text);
    for (int rest = fd; rest >= 10; rest /= 10)
        digit++;
    do {
        *digit-- = (char)('0' + fd % 10);
        fd /= 10;
    } while (fd > 0);
    return path;
}

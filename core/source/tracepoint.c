#include "source/tracepoint.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>

#include "base/memory.h"
#include "base/thread.h"

// A mount that is attached nowhere. These calls came with Linux 5.2.
static int mount_detached(void) {
    SCOPED_FD int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    SCOPED_FD int root = fsmount(context, FSMOUNT_CLOEXEC, 0);
    return root < 0 ? -1 : openat(root, "events", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

// A mount in a namespace that ends with this thread. It covers /proc, which is sure to be there.
static void *mount_privately(void *events) {
    if (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/proc", NULL, MS_PRIVATE, NULL) == 0 &&
        mount("tracefs", "/proc", "tracefs", 0, NULL) == 0)
        *(int *)events = open("/proc/events", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return NULL;
}

// Where tracefs is not mounted, neither way of mounting it changes anything on the node.
static int open_events(void) {
    static const char *const mounted[] = {"/sys/kernel/tracing/events",
                                          "/sys/kernel/debug/tracing/events"};
    for (size_t index = 0; index < COUNT_OF(mounted); index++) {
        int fd = open(mounted[index], O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0)
            return fd;
    }
    int events = mount_detached();
    pthread_t thread;
    if (events < 0 && thread_start(&thread, mount_privately, &events))
        pthread_join(thread, NULL);
    return events;
}

uint64_t tracepoint_id(const char *name) {
    char path[256], digits[32] = "";
    const char *colon = strchr(name, ':');
    errno = ENOENT;
    if (!colon || strpbrk(name, "/.") || strlen(name) > sizeof path - sizeof "./" - sizeof "/id")
        return 0;
    (void)snprintf(path, sizeof path, "./%.*s/%s/id", (int)(colon - name), name, colon + 1);
    SCOPED_FD int events = open_events();
    if (events < 0) {
        errno = EACCES;
        return 0;
    }
    SCOPED_FD int fd = openat(events, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, digits, sizeof digits - 1) < 0)
        return 0;
    return strtoull(digits, NULL, 10);
}

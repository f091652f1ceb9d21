#include "capture/cpu_limits.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/memory.h"
#include "linux/proc_scan.h"

void cpu_limits_free(struct cpu_limits *limits) {
    vector_each (limit, &limits->all) {
        close((*limit)->directory);
        free(*limit);
    }
    vector_free(&limits->all);
    id_map_free(&limits->by_pid);
}

void cpu_limits_add(struct cpu_limits *limits, const char *directory) {
    int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    struct cpu_limit *limit = xcalloc(1, sizeof *limit);
    *limit = (struct cpu_limit){.directory = fd, .throttled = proc_throttled_time(fd)};
    vector_push(&limits->all, limit);
    SCOPED(id_list_free) id_list pids = {0};
    proc_list_cgroup(fd, &pids);
    vector_each (pid, &pids)
        id_map_set_pointer(&limits->by_pid, *pid, limit);
}

void cpu_limits_read(struct cpu_limits *limits) {
    vector_each (each, &limits->all) {
        struct cpu_limit *limit = *each;
        uint64_t throttled = proc_throttled_time(limit->directory);
        if (throttled > limit->throttled) {
            limit->throttled = throttled;
            limit->last_throttled = clock_now();
        }
    }
}

uint64_t cpu_limit_idle_time(const struct cpu_limit *limit, uint64_t time) {
    if (!limit)
        return 0;
    bool is_idle = !limit->running && time > limit->idle_since;
    return limit->idle + (is_idle ? time - limit->idle_since : 0);
}

void cpu_limit_note_switch(struct cpu_limit *limit, uint64_t time, bool starts_running) {
    if (!limit)
        return;
    limit->idle = cpu_limit_idle_time(limit, time);
    limit->idle_since = time > limit->idle_since ? time : limit->idle_since;
    limit->running = starts_running ? limit->running + 1 : limit->running - 1;
}

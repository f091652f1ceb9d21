#include "source/event.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/memory.h"
#include "source/tracepoint.h"

static const struct {
    const char *name;
    uint32_t type;
    uint64_t config;
} events[] = {
    {"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN},
    {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
    {"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    {"bus-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES},
    {"ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
    {"stalled-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND},
    {"stalled-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND},
};

bool event_by_name(const char *name, struct perf_event_attr *attr) {
    for (size_t index = 0; index < COUNT_OF(events); index++) {
        if (strcmp(events[index].name, name) == 0) {
            attr->type = events[index].type;
            attr->config = events[index].config;
            return true;
        }
    }
    attr->type = PERF_TYPE_TRACEPOINT;
    attr->config = tracepoint_id(name);
    return attr->config != 0;
}

const char *event_name_of(const struct perf_event_attr *attr) {
    for (size_t index = 0; index < COUNT_OF(events); index++)
        if (events[index].type == attr->type && events[index].config == attr->config)
            return events[index].name;
    return NULL;
}

const char *event_name(unsigned index) {
    return index < COUNT_OF(events) ? events[index].name : NULL;
}

int event_open(struct perf_event_attr *attr, int pid, int cpu, unsigned long flags) {
    // The kernel reads a probe's path anew in whichever process inherits the event. That fails, and
    // with it every attempt of that process to start a thread.
    if (attr->inherit && attr->type >= PERF_TYPE_MAX && attr->uprobe_path) {
        errno = EOPNOTSUPP;
        return -1;
    }
    // Events share a ring only if they share a clock, and runtimes stamp their code with this one.
    attr->size = sizeof *attr;
    attr->use_clockid = 1;
    attr->clockid = CLOCK_MONOTONIC;
    for (;;) {
        int fd =
            (int)syscall(SYS_perf_event_open, attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
        if (fd >= 0 || errno != EINVAL || !(attr->read_format & PERF_FORMAT_LOST))
            return fd;
        attr->read_format &= ~(uint64_t)PERF_FORMAT_LOST; // which came with Linux 6.0
    }
}

uint64_t event_read(int fd, enum reading field) {
    uint64_t reading[READING_FIELDS] = {0};
    return read(fd, reading, sizeof reading) > 0 ? reading[field] : 0;
}

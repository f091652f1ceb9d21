// Event names and the perf_event_open system call.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

// Fills in type and config for a name as perf spells it, such as "cycles" or "sched:sched_switch".
bool event_by_name(const char *name, struct perf_event_attr *attr);

// NULL for an event that has no common name.
const char *event_name_of(const struct perf_event_attr *attr);

// The name of every known event in turn, then NULL.
const char *event_name(unsigned index);

// An event with this `read_format` gives every reading, and one with none gives only the count.
#define EVENT_READINGS                                                                             \
    (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_LOST)

enum reading {
    READING_COUNT,
    READING_ENABLED,
    READING_RUNNING,
    READING_LOST, // records that found their ring full
    READING_FIELDS
};

// 0 for what the event or the kernel does not count.
uint64_t event_read(int fd, enum reading field);

// Returns a descriptor, or -1 with errno set. `attr` is left as the kernel accepted it. A probe
// that would be inherited is refused.
int event_open(struct perf_event_attr *attr, int pid, int cpu, unsigned long flags);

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

// The records of an event that found their ring full; 0 on kernels that do not count them.
uint64_t event_lost(int fd);

// Returns a descriptor, or -1 with errno set.
int event_open(struct perf_event_attr *attr, int pid, int cpu, unsigned long flags);

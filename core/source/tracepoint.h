// The kernel's numbers for its tracepoints.
#pragma once

#include <stdint.h>

// For a name such as "sched:sched_switch". 0 with errno set if there is none, or it cannot be read.
uint64_t tracepoint_id(const char *name);

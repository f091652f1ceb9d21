// A pid alone may have gone to another process. With the start time it names one process only.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

// A pidfd, which becomes readable when the process ends, or -1 with errno set.
int process_open_pidfd(pid_t pid);

// `start_time` is in clock ticks since boot. A process that is gone is the error "ESRCH".
MUST_CHECK struct error *process_send_signal(pid_t pid, uint64_t start_time, int number);

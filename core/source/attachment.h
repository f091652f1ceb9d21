// Points a sampler at the processes of a capture.
#pragma once

#include "linux/proc_scan.h"
#include "source/sampler.h"

// Uses the cgroup directory if there is one (else -1) and the kernel allows it, and otherwise
// attaches to every thread.
MUST_CHECK struct error *attachment_make(struct sampler *sampler, int cgroup, const id_list *pids);

// Replaces the kernel's name of a sampled thread with the fuller one that its runtime has.
// A thread that still has the launcher's name in the kernel can be renamed without any record, so
// its name is read again after `reread_interval`.
#pragma once

#include "capture/process_state.h"
#include "capture/tracker.h"

// The kernel hears nothing when a thread that it knows by the launcher's name is renamed, so that
// name is read again after `reread_interval`.
void thread_names_update(struct tracker *tracker, const struct process_state *state,
                         const struct record *sample, uint64_t reread_interval);

// Replaces the kernel's name of a sampled thread with the fuller one that its runtime has.
#pragma once

#include "capture/process_state.h"
#include "capture/tracker.h"

void thread_names_update(struct tracker *tracker, const struct process_state *state,
                         const struct record *sample);

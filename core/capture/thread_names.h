// Decides when to ask a JVM for the full name of a sampled thread, and journals the answer.
#pragma once

#include "capture/tracker.h"
#include "runtime/hotspot/jvm_threads.h"

// Call it before the sample is journalled. `threads` may be NULL.
void thread_names_update(struct tracker *tracker, struct jvm_threads *threads,
                         const struct record *sample);

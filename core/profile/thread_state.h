// The marker that ends a stack of a wall-clock profile, and says why its thread was not running.
#pragma once

#include <string.h>

#include "perf/record.h"
#include "profile/profile.h"

static inline bool profile_frame_is_state(const struct profile *profile,
                                          const struct profile_frame *frame) {
    return frame->kind == SYMBOL_MARKER &&
           strcmp(profile_function(profile, frame->function)->module, THREAD_STATE_MODULE) == 0;
}

// The stack above the markers that tell of its sample, such as the thread's state or the class that
// was allocated. Unlike those that stand for a gap, they have a module.
static inline uint32_t profile_without_state(const struct profile *profile, uint32_t stack) {
    for (; stack && profile_caller(profile, stack); stack = profile_caller(profile, stack)) {
        const struct profile_frame *frame = profile_leaf(profile, stack);
        if (frame->kind != SYMBOL_MARKER || !*profile_function(profile, frame->function)->module)
            break;
    }
    return stack;
}

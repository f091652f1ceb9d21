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

// The stack above its marker, or all of it if it has none.
static inline uint32_t profile_without_state(const struct profile *profile, uint32_t stack) {
    bool has_state = stack && profile_frame_is_state(profile, profile_leaf(profile, stack));
    return has_state && profile_caller(profile, stack) ? profile_caller(profile, stack) : stack;
}

// Markers at the leaf of a stack that describe the sample, and are not code.
#pragma once

#include "profile/profile.h"

// Returns the stack without such markers as the thread's state or the allocated class. They have a
// module, unlike the markers for a gap in the stack, which stay.
static inline uint32_t profile_without_state(const struct profile *profile, uint32_t stack) {
    for (; stack && profile_caller(profile, stack); stack = profile_caller(profile, stack)) {
        const struct profile_frame *frame = profile_leaf(profile, stack);
        if (frame->kind != SYMBOL_MARKER || !*profile_function(profile, frame->function)->module)
            break;
    }
    return stack;
}

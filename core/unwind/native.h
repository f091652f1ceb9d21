// One step through code that no runtime claims: by its unwind table, or else by reading the code.
#pragma once

#include "unwind/walk.h"

// Whether an unwind table covers the region's address.
bool native_has_table(const struct code_region *region);

// Adds the walk's frame and moves to its caller. False when the walk has ended.
bool native_step(struct walk *walk);

// Moves to the caller of code that is known to keep frame pointers. False when the walk has ended.
bool native_follow_frame_pointer(struct walk *walk);

enum skipped_caller {
    CALLER_IN_CHAIN, // or nothing says otherwise
    CALLER_FOUND,
    CALLER_UNKNOWN
};

// On x86-64, moves to the caller if the walk's frame has no frame record, so that a chain of frame
// pointers skips that caller.
enum skipped_caller native_step_if_frameless(struct walk *walk);

// On x86-64, whether an unwind table says that the call which returns to the region's address was
// made without a frame record.
bool native_calls_frameless(const struct code_region *region);

// On arm64 a leaf, and any function at its start or end, has no frame record of its own, so a chain
// of frame pointers skips its caller. True if the link register has that caller. This needs only
// the pc and the link register of the walk's frame, and no stack.
bool native_link_is_skipped(struct walk *walk, uint64_t next_in_chain);

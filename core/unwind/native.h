// One step through code that no runtime claims: by its unwind table, or else by reading the code.
#pragma once

#include "unwind/walk.h"

// Whether an unwind table covers the region's address.
bool native_has_table(const struct code_region *region);

// Adds the walk's frame and moves to its caller. False when the walk has ended.
bool native_step(struct walk *walk);

// Moves to the caller of code that is known to keep frame pointers. False when the walk has ended.
bool native_follow_frame_pointer(struct walk *walk);

// On arm64 a leaf, and any function at its start or end, has no frame record of its own, so a chain
// of frame pointers skips its caller. True if the link register has that caller. This needs only
// the pc and the link register of the walk's frame, and no stack.
bool native_link_is_skipped(struct walk *walk, uint64_t next_in_chain);

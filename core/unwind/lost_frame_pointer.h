// Finds the frame pointer of a thread of which only the stack pointer and the pc are known.
#pragma once

#include "unwind/walk.h"

// Only x86-64's is looked for. Unwind tables for arm64 go by the stack pointer.
static inline bool has_lost_frame_pointer(const struct walk *walk) {
    return !HAS_LINK_REGISTER && frame_fp(&walk->frame) == UNKNOWN_FRAME_POINTER;
}

// For the walk's frame, whose function starts at `start` and keeps a frame record.
// The frame pointer stays unknown unless the record is certain.
void find_lost_frame_pointer(struct walk *walk, uint64_t start);

// Finds the frame pointer of a thread of which only the stack pointer and the pc are known.
#pragma once

#include "unwind/walk.h"

// For the walk's frame, whose function starts at `start` and keeps a frame record, on x86-64.
// The frame pointer stays unknown unless the record is certain.
void find_lost_frame_pointer(struct walk *walk, uint64_t start);

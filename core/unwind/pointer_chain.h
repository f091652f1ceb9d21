// Completes the chain of frame pointers that the kernel has followed. A function that has no frame
// record of its own, or not yet, is in that chain, but its caller is not.
#pragma once

#include "unwind/walk.h"

// Adds the `count` frames of `chain`, at least one, and the callers that it skips. `registers` are
// the sampled CHAIN_REGISTERS, or NULL, and `top` is a copy of the first bytes of the stack.
void pointer_chain_follow(struct walk *walk, const uint64_t *chain, size_t count,
                          const uint64_t *registers, const uint8_t *top, size_t top_size);

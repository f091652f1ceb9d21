// Turns a stack into the chain of addresses that the journal stores, and names what it hits.
#pragma once

#include "capture/binaries.h"
#include "capture/kernel_frames.h"
#include "capture/process_state.h"
#include "symbols/namer.h"

// Innermost first. In each list, all addresses but the first are return addresses.
struct sampled_stack {
    const uint64_t *kernel;
    size_t kernel_count;
    const struct walked_frame *frames;
    size_t frame_count;
    const char *ending;         // as in `struct walk`
    const struct symbol *state; // the thread's state, added as the leaf frame; or NULL
    bool rooted, has_gap;
};

struct chain {
    VECTOR(uint64_t) entries;
    struct namer namer;
    struct kernel_frames kernel;
    struct binaries *binaries; // where to list the files that are hit, or NULL
    uint64_t segment_start;
    uint64_t made_up_count;
    struct buffer run; // the addresses of a run of callers, as text
};

void chain_free(struct chain *chain);

// Names a stack's generated code at once. This is for a stack that is written to the journal later,
// when the process may have ended.
void chain_name_early(struct chain *chain, struct process *process,
                      const struct sampled_stack *stack, uint64_t time);

// Sets the mode, address and chain of `sample`, whose time must already be set. The chain is valid
// until the next call.
void chain_build(struct chain *chain, struct process *process, const struct sampled_stack *stack,
                 struct record *sample);

// Builds the chain of addresses that the journal stores for one sample, and names what it hits.
#pragma once

#include "capture/kernel_frames.h"
#include "perf/tasks.h"
#include "symbols/namer.h"

// Frames with no address of their own get one from here, where no process can map anything.
#define MADE_UP_START UINT64_C(0x0100000000000000)
#define MADE_UP_LENGTH (UINT64_C(1) << 40)

struct chain {
    VECTOR(uint64_t) entries;
    struct namer namer;
    struct kernel_frames kernel;
    uint64_t made_up_count;
    struct process *process; // of the sample in hand
    size_t entry_reach; // how long the chain may grow and still end at a thread's entry function
};

// What a capture remembers about one process, until it execs.
struct process_state {
    struct id_map named;   // the namer's
    struct id_map made_up; // a frame's key -> its address
    struct process_view *view;
};

struct process_state *process_state(struct process *process);
void process_state_free(void *untyped);

void chain_free(struct chain *chain);

// Starts a chain with the sample's kernel frames. Returns how many of the sample's own entries
// come before its user frames.
size_t chain_begin(struct chain *chain, struct process *process, const struct record *record);

// Adds the next caller; the first one is where the thread was stopped, the rest are return
// addresses.
void chain_add_code(struct chain *chain, uint64_t address);

// Adds a frame with no address of its own. Frames with one `key` must be alike.
void chain_add_made_up(struct chain *chain, uint64_t key, const struct symbol *frame);

// Whether one of its last frames is a function that threads are known to start in.
bool chain_is_at_thread_entry(const struct chain *chain);

// Marks the chain as rooted, or else ends it in `marker`: NULL, or a static "[truncated]".
void chain_end(struct chain *chain, bool rooted, const char *marker);

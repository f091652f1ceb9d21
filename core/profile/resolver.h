// Turns an address at a moment into a frame of the profile.
#pragma once

#include "perf/tasks.h"
#include "profile/local_files.h"
#include "profile/profile.h"
#include "symbols/table.h"

// Start one as {.profile = profile, .symbols = table}.
struct resolver {
    struct profile *profile;
    struct symbol_table *symbols; // must not change meanwhile
    struct local_files *files;    // for another tool's samples, whose ELF code is not in the table
    struct id_map kernel_frames;  // frame + 1, by address
    uint32_t *symbol_frames;      // frame + 1, by the symbol's number
    struct buffer label, module;
    uint64_t layouts; // how many were numbered
};

void resolver_free(struct resolver *resolver);

// The resolver keeps a cache as each process's state. This releases one.
void resolver_release_state(void *state);

uint32_t resolver_kernel_frame(struct resolver *resolver, uint64_t address);

// Returns a unique number for the process with its current mappings.
uint64_t resolver_layout(struct resolver *resolver, struct process *process);

// Innermost first: an address in inlined code is several frames. They last until the next call.
struct frame_run {
    const uint32_t *frames;
    size_t count;
    uint64_t valid_until; // from then on the address may mean something else
    uint64_t start, end;  // addresses around it that mean the same; perhaps none
    // Set instead of `frames` for unnamed code that may be a runtime's. Its callers decide its
    // name.
    const struct symbol *unnamed;
};

struct frame_run resolver_user_frames(struct resolver *resolver, struct process *process,
                                      uint64_t address, uint64_t time);

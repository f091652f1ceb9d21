// Names code that the runtime may free: dynamic methods, and all of an assembly that can be
// unloaded. By the time that a sample is read, its address may hold something else.
#pragma once

#include "runtime/dotnet/describe.h"
#include "runtime/dotnet/epoch.h"
#include "runtime/dotnet/finalizer.h"

// The code that was last found in a range of addresses.
struct clr_occupant {
    uint64_t start, end;
    const struct symbol *label;
    struct id_map lines;      // pc -> label
    uint64_t last_batch;      // in which it was read
    uint64_t unchanged_since; // nothing was freed between this time and its last read
    uint64_t known_epoch;     // the last epoch in which it was certainly on a stack
};

// All zeros is an empty one.
struct clr_collectible {
    struct clr_epoch epoch;
    struct clr_finalizer finalizer;
    uint64_t batch;
    bool has_seen_freeing;
    VECTOR(struct clr_occupant) occupants; // by address
    struct clr_code code;
    struct interner labels; // their texts too
};

void clr_collectible_begin_batch(struct clr_collectible *all, struct clr *clr);

// Returns the label of a frame in generated code, or NULL if that code is never freed.
const struct symbol *clr_collectible_label(struct clr_collectible *all, struct clr *clr,
                                           const struct walk *walk, uint64_t pc,
                                           const struct code_region *region);

void clr_collectible_free(struct clr_collectible *all);

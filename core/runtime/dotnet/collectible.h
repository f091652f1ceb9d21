// Names code that the runtime may free: dynamic methods, and all of an assembly that can be
// unloaded. By the time that a sample is read, its address may hold something else.
#pragma once

#include "runtime/dotnet/describe.h"
#include "runtime/dotnet/epoch.h"

// What was last found in a range of addresses.
struct clr_occupant {
    uint64_t start, end;
    uint64_t header, method;
    const struct symbol *label;
    struct id_map lines;  // pc -> label
    uint64_t first_read;  // a time
    uint64_t last_batch;  // in which it was read
    uint64_t readings;    // all of which agreed
    uint64_t known_epoch; // the newest in which it was both sampled and read
};

// All zeros is an empty one.
struct clr_collectible {
    struct clr_epoch epoch;
    uint64_t batch;
    bool has_seen_freeing;
    VECTOR(struct clr_occupant) occupants; // by address
    struct clr_code code;
    struct interner labels; // their texts too
};

void clr_collectible_begin_batch(struct clr_collectible *all, struct clr *clr);

// The label of a frame in generated code, or NULL if its address stands for one name for good.
const struct symbol *clr_collectible_label(struct clr_collectible *all, struct clr *clr,
                                           const struct walk *walk, uint64_t pc,
                                           const struct code_region *region);

// The one lasting copy of a label.
const struct symbol *clr_collectible_keep(struct clr_collectible *all, struct symbol label);

void clr_collectible_free(struct clr_collectible *all);

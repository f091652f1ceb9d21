// An inverted index of a ReadyToRun image, from each compiled function to its method.
#pragma once

#include "base/vector.h"
#include "runtime/dotnet/metadata.h"
#include "runtime/dotnet/pe.h"

enum entry_kind {
    ENTRY_FUNCLET,    // belongs with the function before it
    ENTRY_DEFINITION, // its number is the method's among those of all components
    ENTRY_INSTANCE,   // its number is the offset of the method's signature in `instances`
    ENTRY_COLD,       // its number is that of the method's first function
    ENTRY_SHARED,     // several methods claim it
};

struct entry {
    uint32_t kind : 3, number : 29;
};

struct entry_points {
    uint32_t version; // the major one in the high half
    bool is_composite, is_arm64;
    bool is_damaged; // an entry may be missing, so that its function looks like a funclet
    struct region functions, instances, debug_info;
    struct metadata manifest; // refers to further assemblies
    // An ordinary image has one component, which is itself.
    VECTOR(struct component { uint32_t first_number; }) components;
    uint32_t function_count;
    struct entry *entries; // one for each function
};

// The flags at the start of an instance's signature.
enum {
    INSTANCE_HAS_ARGUMENTS = 0x04,
    INSTANCE_BY_SLOT = 0x08,
    INSTANCE_BY_REFERENCE = 0x10,
    INSTANCE_IS_CONSTRAINED = 0x20,
    INSTANCE_HAS_OWNER = 0x40,
    INSTANCE_HAS_MODULE = 0x80,
};

bool entry_points_are_composite(const struct pe *pe);

// It has no functions unless the image is precompiled for Linux on x86-64 or arm64.
struct entry_points *entry_points_read(const struct pe *pe);
// Takes NULL too.
void entry_points_free(struct entry_points *points);

// An element of one of the image's sparse arrays, with the rest of the array after it. It is empty
// where there is none.
struct region entry_points_element(struct region array, uint32_t index);

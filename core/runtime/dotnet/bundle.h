// A single-file program: an ELF host, then its assemblies, then a list of them.
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "runtime/dotnet/region.h"

struct bundle_entry {
    const char *path;
    struct region bytes;
    bool is_compressed;
};

struct bundle {
    VECTOR(struct bundle_entry) entries;
    struct arena paths;
};

// Leaves the bundle empty if `file` is not a single-file program.
void bundle_read(struct bundle *bundle, struct region file);
void bundle_free(struct bundle *bundle);

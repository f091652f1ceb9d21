// Where the bytes of an assembly or a PDB come from: a file, a process or our own memory.
#pragma once

#include "runtime/dotnet/region.h"

struct store;

// Takes over `fd`. The file is read and never mapped, as it may shrink at any time.
struct store *store_of_file(int fd);
struct store *store_of_memory(struct remote *memory);
// Unpacks raw DEFLATE data to exactly `size` bytes, or gives NULL.
struct store *store_of_deflated(struct region packed, uint64_t size);
// Takes NULL too.
void store_free(struct store *store);

// All the bytes, through a small cache that suits many scattered reads.
struct region store_all(struct store *store);

// The same bytes as they are now, without that cache. `region` must be part of a `store_all`.
struct region store_uncached(struct region region);

// Presents the metadata of an AssemblyBuilder in the format of a file's metadata. The runtime keeps
// it in separate pools, which grow.
#pragma once

#include "runtime/dotnet/clr.h"

enum {
    EMITTED_TABLES = 45
};

// What changes whenever a row is added.
struct emitted_schema {
    uint32_t reserved;
    uint8_t major, minor, heap_flags, row_bits;
    uint64_t present, sorted;
    uint32_t row_counts[EMITTED_TABLES], extra;
};

struct emitted_piece {
    uint64_t offset, address, size;
};

struct emitted {
    struct remote remote; // has the metadata at address 0
    struct remote *source;
    uint64_t database;
    struct emitted_schema schema;
    struct buffer head; // the headers, which are made here
    VECTOR(struct emitted_piece) pieces;
    uint64_t size;
};

// `importer` is the address of the module's MDInternalRW. Close `emitted` after a failure too.
bool emitted_open(struct emitted *emitted, const struct clr *clr, uint64_t importer);
void emitted_close(struct emitted *emitted);

// False once it has grown, and must be opened again.
bool emitted_is_current(const struct emitted *emitted);

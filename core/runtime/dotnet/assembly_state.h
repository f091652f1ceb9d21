// What the readers of an assembly's names, precompiled code and lines share.
#pragma once

#include "runtime/dotnet/assembly.h"
#include "runtime/dotnet/entry_points.h"
#include "runtime/dotnet/metadata.h"
#include "runtime/dotnet/pe.h"
#include "runtime/dotnet/store.h"

struct assembly {
    struct metadata metadata; // first, so that it leads to its assembly
    struct store *store;
    struct pe pe;
    char *name;
    struct region bundled_pdb;

    struct entry_points *entry_points; // from the first question about precompiled code

    struct store *pdb_store; // NULL where the PDB is in the assembly's own
    struct metadata *pdb;
};

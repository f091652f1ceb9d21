// What the readers of an assembly's names, precompiled code and lines share.
#pragma once

#include "runtime/dotnet/assembly.h"
#include "runtime/dotnet/entry_points.h"
#include "runtime/dotnet/metadata.h"
#include "runtime/dotnet/pe.h"
#include "runtime/dotnet/store.h"

struct assembly {
    struct metadata metadata; // first, so that a pointer to it can be cast to the assembly
    struct store *store;
    struct pe pe;
    char *name;
    struct region bundled_pdb;

    struct entry_points *entry_points; // NULL until precompiled code is first looked up

    struct store *pdb_store; // NULL where the PDB is inside `store`
    struct metadata *pdb;
};

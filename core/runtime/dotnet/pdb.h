// Source lines, from an assembly's portable PDB.
#pragma once

#include "runtime/dotnet/assembly.h"

// Looks for the PDB in `beside`, in the assembly's single-file program, and in the assembly itself.
// `beside` is the open file NAME.pdb, or -1, and this function takes it over. Returns false unless
// a PDB matches the assembly's build. The PDB is closed with the assembly.
bool pdb_open(struct assembly *assembly, int beside);

// Appends the source file's path. `row` is of MethodDef. False too where no PDB is open.
bool pdb_find_line(struct assembly *assembly, uint32_t row, uint32_t il_offset, struct buffer *file,
                   uint32_t *line);

// The assemblies of a process. They are read from its memory, which has the very build that it
// runs, whatever has become of the file.
#pragma once

#include "runtime/dotnet/clr.h"
#include "runtime/dotnet/ready_to_run.h"

// These go by a Module or a section, and give NULL where there is none. An assembly lasts until the
// batch ends, except that one of an AssemblyBuilder may be replaced for the next description.
struct assembly *clr_module_assembly(struct clr *clr, uint64_t address);
struct assembly *clr_image_assembly(struct clr *clr, const struct clr_section *section);
// The one in the file of the mapping that starts at that address. This serves once the process has
// ended. `offset` is that of any byte of the assembly.
struct assembly *clr_file_assembly(struct clr *clr, uint64_t mapping, const char *path,
                                   uint64_t offset);

// As the process sees it, or NULL. It lasts as long as the assembly.
const char *clr_assembly_path(const struct clr *clr, const struct assembly *assembly);

struct assembly_finder clr_assembly_finder(struct clr *clr);

// Opens the PDB of one of those assemblies, unless that has been tried.
void clr_open_pdb(struct clr *clr, const struct assembly *assembly);

// Closes those of collectible code, and the others too once they are many.
void clr_modules_begin_batch(struct clr *clr);
void clr_close_modules(struct clr *clr);

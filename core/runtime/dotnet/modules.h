// The assemblies of a process. They are read from its memory, which has the very build that it
// runs, whatever has become of the file.
#pragma once

#include "runtime/dotnet/clr.h"
#include "runtime/dotnet/ready_to_run.h"

// These find the assembly of a Module or of a section, or return NULL. An assembly is valid until
// the batch ends. That of an AssemblyBuilder is valid only until the next piece of code is
// described.
struct assembly *clr_module_assembly(struct clr *clr, uint64_t address);
struct assembly *clr_image_assembly(struct clr *clr, const struct clr_section *section);
// Opens the assembly from the file of the mapping that starts at that address. This works after the
// process has ended. `offset` is that of any byte of the assembly.
struct assembly *clr_file_assembly(struct clr *clr, uint64_t mapping, const char *path,
                                   uint64_t offset);

// As the process sees it, or NULL. It lasts as long as the assembly.
const char *clr_assembly_path(const struct clr *clr, const struct assembly *assembly);

struct assembly_finder clr_assembly_finder(struct clr *clr);

// Opens the PDB of one of those assemblies, unless that has been tried.
void clr_open_pdb(struct clr *clr, const struct assembly *assembly);

// Closes the modules of collectible code, and all the others too once there are many.
void clr_modules_begin_batch(struct clr *clr);
void clr_close_modules(struct clr *clr);

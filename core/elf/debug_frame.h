// The unwind rules in .debug_frame, which is where they are in code that is built without
// .eh_frame.
// They are converted to the format of .eh_frame, so that libdw reads no other debug section.
#pragma once

#include "elf/elf_file.h"

// Fills `elf`, which must be empty, with an ELF file whose .eh_frame has the same rules. libdw
// would take them from the original only together with all its other debug sections, of any size.
bool debug_frame_extract(const struct elf_file *file, struct buffer *elf);

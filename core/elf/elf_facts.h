// What an unwinder asks of an ELF file's headers.
#pragma once

#include "elf/elf_image.h"

bool elf_image_has_section(const struct elf_image *image, const char *name);

// 0 for a library that cannot be run.
uint64_t elf_image_entry_point(const struct elf_image *image);

// The most that reading its .eh_frame may take, in bytes; UINT64_MAX if it must not be read.
uint64_t elf_image_unwind_table_size(const struct elf_image *image);

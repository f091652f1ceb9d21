// The PLT entries of an x86 or arm64 file, which have no symbols. An entry's instructions give the
// slot that it jumps through, and that slot's relocation gives the function.
#pragma once

#include "base/vector.h"
#include "elf/elf_file.h"

struct plt_entry {
    uint64_t start, end, slot;
    uint64_t resolver; // of an IFUNC in the same file, or 0
    uint32_t symbol;   // in .dynsym, or 0
};

struct elf_plt {
    VECTOR(struct plt_entry) entries;
};

void elf_plt_read(struct elf_plt *plt, const struct elf_file *file);
const struct plt_entry *elf_plt_find(const struct elf_plt *plt, uint64_t address);
void elf_plt_free(struct elf_plt *plt);

// Some programs copy their own code onto anonymous huge pages, at the address where it was. The
// kernel then no longer says which file it came from.
#pragma once

#include "capture/modules.h"
#include "perf/tasks.h"

struct moved_text {
    struct record record; // as if the file were still mapped there
    struct elf_image *image;
    struct buffer path; // of the record
};

// For a mapping that has no ELF file of its own. True if a file that is mapped next to it has code
// that belongs at these addresses, and every byte of that is the same. The caller frees `path`.
bool moved_text_find(struct modules *modules, const struct process *process,
                     const struct record *record, struct moved_text *moved);

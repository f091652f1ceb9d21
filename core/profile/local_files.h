// Names the code in another tool's perf.data from this machine's files, but only from those that
// are known to be the ones that ran.
#pragma once

#include "elf/debug_file.h"
#include "profile/survey.h"
#include "symbols/namer.h"

// Start one as {.survey = survey, .root = folder or NULL}, and optionally a finder.
struct local_files {
    struct survey *survey;
    const char *root; // where the recorded machine's files are; they count even without a build id
    struct debug_finder debug_finder;
    struct id_map images; // by path: NULL is not stored, so the table itself stands for "none"
    struct id_map inodes; // by path, as recorded
    struct kallsyms *kernel;
    bool kernel_was_read;
};

void local_files_free(struct local_files *files);

void local_files_note_mapping(struct local_files *files, const struct mmap_record *mmap);

// NULL unless that very ELF file is at hand.
struct elf_image *local_files_image(struct local_files *files, const char *path);

// False if the kernel is another, or has been started again since.
bool local_files_name_kernel(struct local_files *files, uint64_t address, struct symbol *symbol);

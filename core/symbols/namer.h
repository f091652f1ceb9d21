// Sends out a symbol for each ELF function the first time that a sample hits it.
#pragma once

#include "base/buffer.h"
#include "base/id_map.h"
#include "elf/elf_image.h"
#include "symbols/symbol.h"

// Start one as {.sink = sink}.
struct namer {
    struct symbol_sink sink;
    // If set, it gives the tier of the file's functions that have no name, or NULL.
    const char *(*tier_of_unnamed)(struct elf_image *image, const char *path);
};

// An address in a mapping of an ELF file.
struct elf_site {
    uint32_t pid;
    uint64_t address, file_offset;
    uint64_t mapped_since;
    struct elf_image *image;
    const char *path;
};

// Sends the symbol at the site, unless `seen` shows that it has been sent for this process. Returns
// the result of `is_wanted` for that function.
bool namer_visit_elf(struct namer *namer, struct id_map *seen, const struct elf_site *site,
                     bool (*is_wanted)(const char *function));

// Sends the symbol for one address, if there is one, with no memory of earlier ones.
void namer_describe(const struct elf_site *site, struct symbol_sink sink);

// The file name that reports show for a mapping's path, appended to `out`.
void module_name_append(struct buffer *out, const char *path);

// What reports show for code that has no symbol, appended to `out`.
void unnamed_code_label_append(struct buffer *out, const char *module, uint64_t file_offset);

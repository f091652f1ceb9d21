// The symbols that were stripped from an ELF file: in a separate debug file, or as MiniDebugInfo.
#pragma once

#include "elf/elf_file.h"

// What is known of the file that is wanted.
struct debug_query {
    const char *build_id; // in hexadecimal, or ""
    const char *link;     // the file name in .gnu_debuglink, or ""

    const struct elf_file *stripped;
    uint32_t link_crc;
    struct elf_file *found;
};

// Takes over `fd`, which may be -1. True if it is the file that is wanted: the search then ends.
bool debug_query_offer(const struct debug_query *query, int fd);

// Knows where debug files are kept. `search` offers one after another, until one is taken.
struct debug_finder {
    bool (*search)(void *context, const struct debug_query *query);
    void *context;
};

// Opens a file that has the symbol table of `stripped`. A separate file must have the same build
// id or, where either has none, the checksum in the link. All zeros is a finder that finds nothing.
bool debug_file_open(const struct elf_file *stripped, const struct build_id *id,
                     struct debug_finder finder, struct elf_file *debug);

// The places where separate debug files are kept.
#pragma once

#include "elf/debug_file.h"

// Each offers files for the ELF file at `path`, and is true once one is taken.

// Beside the file, and in /usr/lib/debug, as a process with this root sees them.
bool debug_search_root(const struct debug_query *query, int root, const char *path);

// A folder of ours that is laid out like /usr/lib/debug.
bool debug_search_tree(const struct debug_query *query, const char *folder, const char *path);

// The files directly in a folder of ours, whatever they are called.
bool debug_search_files(const struct debug_query *query, const char *folder, const char *path);

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

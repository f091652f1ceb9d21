// Names kernel code, and replaces its addresses with disguised ones. The true addresses would
// reveal where the running kernel, its modules and its BPF programs are loaded.
#pragma once

#include "base/id_map.h"
#include "perf/journal.h"
#include "symbols/symbol.h"

// A zeroed struct knows no function, and maps every address to the same unknown one.
struct kernel_frames {
    struct symbol_sink names;
    struct journal *journal;
    uint64_t text; // where the kernel's own code truly starts
    struct kernel_query *query;
    struct kallsyms *table;             // only where there can be no query
    struct id_map addresses, functions; // true address -> its disguise
    struct id_map stated;               // the functions that the current segment has
    uint64_t loaded_size;               // of the functions from modules and BPF so far
};

// It may read all of /proc/kallsyms, so call it before a ring can fill.
void kernel_frames_open(struct kernel_frames *kernel, struct symbol_sink names,
                        struct journal *journal);
void kernel_frames_free(struct kernel_frames *kernel);

// Starts a new segment, to which the kernel's mappings and symbols must be written again.
void kernel_frames_begin_segment(struct kernel_frames *kernel);

// The address to store for a true one. A function's symbol is sent out when it is first hit.
uint64_t kernel_frames_disguise(struct kernel_frames *kernel, uint64_t address);

// Names kernel code, and gives it the addresses that a bundle holds in place of the true ones,
// which would give away where the running kernel, its modules and its BPF programs lie.
#pragma once

#include "base/id_map.h"
#include "perf/journal.h"
#include "symbols/symbol.h"

// All zeros knows no function, so that every address is disguised as the same unknown one.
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

// Has everything stated again, in the files of a new segment.
void kernel_frames_begin_segment(struct kernel_frames *kernel);

// The address to store for a true one. A function's symbol is sent out when it is first hit.
uint64_t kernel_frames_disguise(struct kernel_frames *kernel, uint64_t address);

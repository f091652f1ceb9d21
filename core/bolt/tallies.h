// Samples by the file that they fell in.
#pragma once

#include "perf/mappings.h"
#include "perf/record.h"

struct tally {
    uint64_t samples;
    char path[]; // empty for code with no file, and for files past the limit
};

// All zeros is an empty one.
struct tallies {
    uint64_t inside; // the watched file
    VECTOR(struct tally *) others;
};

void tallies_free(struct tallies *tallies);

// Adds a mapping to a process's `code`, which must not outlast the tallies.
void tallies_map(struct tallies *tallies, struct mappings *code, const struct mmap_record *mmap);

void tallies_count(const struct mappings *code, uint64_t address);

// Moves the counts so far into `taken`, which must be empty.
void tallies_take(struct tallies *tallies, struct tallies *taken);

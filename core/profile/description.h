// The metadata of a profile that is exported to another tool.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The processes that have the same labels.
struct series {
    const char **labels; // each name, and then its value
    size_t label_count;  // of pairs
    const uint32_t *pids;
    size_t pid_count;
};

struct description {
    const char *type, *unit;               // of a sample's weight
    const char *period_type, *period_unit; // the first is NULL for none
    const char *program;                   // NULL when there is no one program
    const char *comment;                   // may be NULL
    uint64_t period;                       // 0 when unknown, as are the next two
    uint64_t start, duration;              // in nanoseconds; the start is from 1970
    const struct series *series;
    size_t series_count;
};

// All the samples of one series that have one stack.
struct series_sample {
    uint32_t series, stack;
    uint64_t count, weight;
};

// A first look at a perf.data file that another tool wrote.
#pragma once

#include "perf/reader.h"
#include "runtime/runtime.h"

struct surveyed_process {
    uint32_t pid;
    uint64_t samples;
    const char *name; // NULL if no record gives one
    bool generates_code;
    runtime_set runtimes; // as the names of its files suggest
};

// All zeros is an empty one.
struct survey {
    struct perf_contents contents;
    VECTOR(uint64_t) sample_counts; // by event; may be shorter than the list of events
    VECTOR(struct surveyed_process) processes;
    struct id_map process_index;
    uint64_t first_time, last_time;
    uint64_t kernel_text; // the address of the recorded kernel's `_text`, or 0
};

MUST_CHECK struct error *survey_take(struct survey *survey, int fd);
void survey_free(struct survey *survey);

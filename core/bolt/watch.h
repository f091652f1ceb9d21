// A thread that finds and samples every process that executes one file, and sees which crash.
// Each function here first catches up with the present.
#pragma once

#include "base/id_map.h"
#include "bolt/branch_counts.h"
#include "bolt/tallies.h"
#include "linux/notices.h"

struct watch_settings {
    const char *path;
    uint64_t frequency;
    bool sampling;
    bool is_library;
    bool only_followed; // looks for no processes by itself
};

struct watch;

MUST_CHECK struct error *watch_open(const struct watch_settings *settings, struct watch **opened);
void watch_close(struct watch *watch);

// Follows the process and its descendants, whatever they execute now.
MUST_CHECK struct error *watch_follow(struct watch *watch, uint32_t pid);

void watch_set_sampling(struct watch *watch, bool enabled);

// Hands over the samples by file offset, and returns how many records were lost.
uint64_t watch_take_counts(struct watch *watch, struct id_map *counts);

// Hands over the samples by file. Free them with `tallies_free`.
void watch_take_tallies(struct watch *watch, struct tallies *tallies);

void watch_take_branches(struct watch *watch, struct branch_counts *branches);

void watch_take_crashes(struct watch *watch, crash_list *crashes);

// The first failure to follow a process since the last call, or NULL.
MUST_CHECK struct error *watch_take_problem(struct watch *watch);

size_t watch_process_count(struct watch *watch);
uint64_t watch_cpu_time(struct watch *watch);
bool watch_sees_crashes(const struct watch *watch);
bool watch_sees_execs(const struct watch *watch);

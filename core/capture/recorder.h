// A capture in progress. Its own thread drains the rings into the capture's files, so nothing that
// the caller does or fails to do loses a sample.
#pragma once

#include "capture/modules.h"
#include "capture/stack_copies.h"
#include "linux/proc_scan.h"
#include "source/sampler.h"

struct recorder;

typedef VECTOR(const char *) text_list;

struct recorder_settings {
    struct sampler_settings sampler;
    id_list pids; // the target first
    bool follows_children;
    bool launched;     // the target is paused before its exec
    int cgroup;        // a directory whose cgroup holds all of `pids`, or -1
    uint64_t duration; // nanoseconds; 0 runs until stopped
    // For one of a series: samples count from exactly `not_before` and for exactly the duration.
    bool in_series;
    uint64_t not_before;
    bool copies_stacks; // instead of having the kernel follow frame pointers
    bool omits_kernel_frames;
    struct unwind_rules unwinding;
    text_list debug_folders;            // copied
    int journal_fd, names_fd, usage_fd; // duplicated; the names file already has its header
    int reserve_fd; // duplicated; emptied to make room for the last samples when the disk is full
};

struct recorder_status {
    uint64_t start, end; // `end` is 0 until the recorder has finished
    uint64_t samples, lost;
    uint64_t journal_size;
    unsigned journal_count; // more than 1 after recorder_switch_journal
    bool per_thread, samples_kernel, target_has_execed, disk_is_full;
    size_t ring_memory;
    bool rings_hit_lock_limit;
    const struct error *failure;     // why it finished early; lasts as long as the recorder
    const struct error *jvm_problem; // the same, for a JVM that could not be walked
};

MUST_CHECK struct error *recorder_start(const struct recorder_settings *settings,
                                        struct recorder **started);

struct recorder_status recorder_status(struct recorder *recorder);

// Appends the processes being sampled, including those that exited in the last few seconds.
void recorder_list_processes(struct recorder *recorder, id_list *pids);

// Has the journal go on in another file, which is duplicated, within a moment.
void recorder_switch_journal(struct recorder *recorder, int fd);

// NULL until the recorder has been stopped: till then they are the capture thread's.
const struct modules *recorder_modules(const struct recorder *recorder);

// Returns once everything sampled so far is in the files.
void recorder_stop(struct recorder *recorder);
void recorder_free(struct recorder *recorder);

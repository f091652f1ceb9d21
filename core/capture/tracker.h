// Decides which processes belong to the capture, and journals their threads and mappings.
// Nothing about any other process gets past it.
#pragma once

#include "capture/modules.h"
#include "perf/journal.h"
#include "perf/tasks.h"

struct tracker {
    struct tasks tasks; // the sampled processes
    struct modules modules;
    struct journal *journal;
    bool follows_children;
    bool takes_everyone;   // the source reports only what belongs to the capture
    uint32_t awaited_exec; // a launched command, which is still jitprof until it execs
    uint64_t time;         // of the newest record

    // The cgroups whose processes are all sampled. No record says that a process has left a cgroup,
    // so /proc is read only for the processes that these still list.
    VECTOR(int) cgroups;
    struct id_map absent; // pid -> when it was found to have left, before it could be scanned
};

void tracker_free(struct tracker *tracker);

// Starts following a running process.
struct process *tracker_add_process(struct tracker *tracker, uint32_t pid);

// Reads from /proc the processes, threads and mappings that no record has reported.
void tracker_rescan(struct tracker *tracker);

// Takes an MMAP2, COMM, FORK or EXIT record of any process.
void tracker_observe(struct tracker *tracker, const struct record *record);

// Returns the sample's process, or NULL if that is outside the capture.
struct process *tracker_sampled_process(struct tracker *tracker, const struct record *sample);

void tracker_name_thread(struct tracker *tracker, uint32_t pid, uint32_t tid, const char *name);

// Writes every process, thread and mapping to a new journal that starts at `time`.
void tracker_restate(struct tracker *tracker, uint64_t time);

// Asks the kernel whether each thread is still there. The record of an exit may be lost, or be
// written outside the capture's cgroups.
void tracker_notice_missed_exits(struct tracker *tracker);

// Lets go of the processes that have ended, and of the files and texts that only they used.
void tracker_evict(struct tracker *tracker, uint64_t now);

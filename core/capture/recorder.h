// Sampling in progress. Its own thread drains the source into files, so nothing that the caller
// does or fails to do loses a sample.
//
// A part is the samples of one bundle. A recorder may take several parts in a row, and a part may
// be cut into several segments. Each segment repeats the processes and symbols that it needs.
#pragma once

#include "capture/allocations.h"
#include "capture/segment.h"
#include "capture/usage.h"
#include "capture/waits.h"
#include "capture/walker.h"
#include "source/source.h"

struct recorder;

typedef VECTOR(const char *) text_list;

struct part_request {
    struct segment_files files; // duplicated
    uint64_t not_before;        // it starts then, or now if that has passed
    uint64_t duration;          // nanoseconds; 0 runs until stopped, or until the next part starts
    uint64_t most_bytes;        // a journal this large takes no more samples, except waits; or 0
    bool has_successor;         // the recorder then waits for another part
};

struct recorder_settings {
    struct source_settings source;
    struct source_scope scope; // its `pids` are sampled
    bool takes_whole_scope;    // and so is every other process in its cgroups, or on the node
    bool follows_children;
    uint32_t target;         // the process that the user named, or 0 for a whole scope
    bool launched;           // the target is paused before its exec
    text_list usage_files;   // see usage.h; copied
    text_list debug_folders; // copied
    text_list cpu_limits;    // the folders of the cgroups that have one, outer ones first
    bool marks_states;       // of blocked threads
    struct walk_rules walking;
    unsigned unwinders; // threads, up to MOST_WALKERS; 0 for as many as are needed
    uint64_t most_hits; // of probes; see allocations.h
    bool keeps_binaries;
    bool is_continuous; // it saves work where it can, and lists only processes that it looked into
    struct part_request first_part;
};

struct part_status {
    unsigned number;     // from 1
    uint64_t start, end; // `end` is 0 until all of the part is in its files
    uint64_t written_to; // all samples up to this time are in its files
    uint64_t samples, lost;
    double counted_share;   // see source_counted_share; set with `end`
    uint64_t unwritten;     // bytes of the journal
    bool is_full;           // samples were left out for `most_bytes`
    unsigned segment_count; // that have begun
    struct allocation_totals allocations;
    struct switch_counts switches;
};

struct recorder_status {
    struct part_status part;
    bool per_thread, samples_kernel, target_has_execed, disk_is_full;
    bool has_copier;
    unsigned unwinders; // the most threads that have walked stacks together
    bool is_deserted;   // all of its processes have ended
    size_t ring_memory;
    bool rings_hit_lock_limit;
    // These last as long as the recorder.
    const struct error *failure;        // why it finished early
    const struct error *copier_problem; // why perf copies the stacks
    struct runtime_problem problems[MOST_RUNTIMES];
    struct runtime_problem probe_problem;
};

struct sampled_process {
    uint32_t pid;
    runtime_set runtimes;
};

typedef VECTOR(struct sampled_process) sampled_processes;

MUST_CHECK struct error *recorder_start(const struct recorder_settings *settings,
                                        struct recorder **started);

// Queues the next part, and returns its number; or 0 if the last one has not begun yet.
unsigned recorder_add_part(struct recorder *recorder, const struct part_request *request);

// Adds a cgroup to a recorder that samples whole cgroups. Sampling starts shortly afterwards, and
// ends when the cgroup is removed. The arguments are copied.
MUST_CHECK struct error *recorder_add_cgroup(struct recorder *recorder, int directory,
                                             const char *usage_file);

// Asks the capture thread to continue the current part in a new segment. The files are duplicated.
void recorder_cut(struct recorder *recorder, const struct segment_files *files);

// The status of a part is kept until two more have been added.
struct recorder_status recorder_status(struct recorder *recorder, unsigned part);

// Appends the processes being sampled, including those that exited in the last few seconds.
void recorder_list_processes(struct recorder *recorder, sampled_processes *processes);

// The part's eventfd, which counts the changes to that list.
int recorder_news_fd(const struct recorder *recorder, unsigned part);

// NULL until the part has ended: till then they are the capture thread's.
const struct binaries *recorder_binaries(struct recorder *recorder, unsigned part);

// Returns once everything sampled so far is in the files.
void recorder_stop(struct recorder *recorder);
void recorder_free(struct recorder *recorder);

// What the two halves of a recorder share. recorder.c sets one up and answers its caller, and
// recorder_thread.c is the capture thread.
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/crew.h"
#include "capture/recorder.h"
#include "capture/tracker.h"

#define EVICTION_INTERVAL (5 * NS_PER_SECOND)
#define NEVER UINT64_MAX

enum {
    PARTS_KEPT = 3 // one that is being sealed, the current one and the next
};

struct part {
    struct part_status status;  // guarded by the lock
    struct segment_files files; // until it begins
    uint64_t start, deadline, written_to, most_bytes;
    bool has_successor, is_full;
    uint64_t samples, lost;
    unsigned segment_count;
    struct binaries binaries;
    int news_fd;
};

struct new_cgroup {
    int directory;
    char *usage_file;
};

typedef VECTOR(struct new_cgroup) new_cgroups;

struct recorder {
    struct source source;
    struct tracker tracker;
    struct walker walker;
    struct crew crew;
    struct chain chain;
    struct waits waits;
    struct allocations allocations;
    struct segment segment;
    struct usage usage;
    struct part *part; // the one in progress, or NULL between two
    unsigned parts_begun;
    struct error *failure;
    uint64_t lost, next_usage, next_flush, next_eviction, next_roll_call, next_publication;
    uint64_t runtime_drain_interval;
    uint64_t processes_digest; // of the list that was last published
    uint32_t target;
    bool missed_records, target_has_execed, target_pid_is_reused;
    bool off_cpu, launched, keeps_binaries, has_readable_runtime, is_continuous;

    pthread_t thread;
    bool thread_runs;
    int wake_fd;
    atomic_bool must_stop;

    pthread_mutex_t lock; // guards what follows
    struct part parts[PARTS_KEPT];
    unsigned parts_added;
    struct segment_files next_segment;
    new_cgroups new_cgroups;
    struct recorder_status status;
    sampled_processes processes;
};

// The capture thread's function, and its sinks for the crew and for the waits.
void *recorder_run(void *context);
void recorder_add_record(void *context, const struct record *record, const struct walked *walked);
void recorder_store_sample(void *context, struct record *sample, const struct sampled_stack *stack);

// The part that has been added and has not begun, or NULL.
struct part *recorder_queued_part(struct recorder *recorder);

// While the capture thread runs, only it may call these.
void recorder_take_part(struct recorder *recorder, struct part *part);
void recorder_publish(struct recorder *recorder);

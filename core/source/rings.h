// One ring buffer for each online CPU, read as a single stream in order of time.
#pragma once

#include <poll.h>

#include "base/cursor.h"
#include "base/error.h"
#include "base/vector.h"
#include "perf/reader.h"

// Every event that writes to the rings must sample these, and none of ADDR, ID and STREAM_ID.
#define RINGS_REQUIRED_FIELDS                                                                      \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

struct ring {
    int cpu;
    int fd; // a dummy event, which outlives any thread of the target
    struct perf_event_mmap_page *control;
    uint64_t head, tail;
    uint64_t raw_id;    // of the event whose samples go to `raw_sink`, or 0
    uint64_t next_time; // of the record at the tail
};

// Takes samples that have the required fields and then only PERF_SAMPLE_RAW.
struct raw_sink {
    void (*add)(void *context, int cpu, uint32_t tid, struct cursor raw);
    void *context;
};

struct rings {
    struct raw_sink raw_sink;
    VECTOR(struct ring) all;
    VECTOR(struct pollfd) polled;
    size_t size;         // of each ring's data
    bool hit_lock_limit; // they would be larger, if more memory could be locked
    uint64_t *joined;    // a record that wraps around the end of its ring
};

// Each ring gets up to `wanted` bytes; fewer when together they would exceed `cap` or the limit on
// locked memory.
MUST_CHECK struct error *rings_open(struct rings *rings, size_t wanted, size_t cap);
void rings_close(struct rings *rings);

// Returns when a ring is filling up, `wake_fd` is readable, or the time has passed.
void rings_wait(struct rings *rings, int wake_fd, uint64_t nanoseconds);

// Delivers the records up to the time `horizon`, oldest first.
void rings_drain(struct rings *rings, const struct perf_event_attr *attr, uint64_t horizon,
                 struct record_sink sink);

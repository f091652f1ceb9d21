// More threads to walk stacks, for when the capture thread cannot keep up alone.
//
// Records wait in a queue. When the queue is full or the drain ends, all threads walk its samples
// in parallel, while nothing else changes. The capture thread then handles the records in order.
// Walks need no lock, because each thread has its own copy (a "twin") of each ELF image and its own
// instance of each runtime.
#pragma once

#include "capture/tracker.h"
#include "capture/walker.h"

// `walked` is NULL unless the record is a sample that has been walked already.
typedef void crew_sink(void *context, const struct record *record, const struct walked *walked);

// Start one with its first four members.
struct crew {
    struct walker *first; // the capture thread's
    const struct tracker *tracker;
    crew_sink *take;
    void *context;

    unsigned most;         // threads, with the capture thread
    unsigned helpers;      // that have been started
    unsigned walkers_used; // the most threads that have walked samples of one queue
    struct shift *shift;   // NULL until there is a helper

    // How busy the capture thread is.
    uint64_t batch_start, window_start, window_busy, window_cpu, window_samples;
    bool was_busy;
};

// With `threads` 0, helpers start as they are needed. Otherwise there are that many threads in all.
void crew_open(struct crew *crew, unsigned threads);
// Ends the helpers, and frees the queue.
void crew_close(struct crew *crew);

// A drain calls these three in this order, the second for each record.
void crew_begin_batch(struct crew *crew);
void crew_add(void *untyped_crew, const struct record *record);
void crew_end_batch(struct crew *crew);

// Starts another helper if the calling thread has been busy for a while. Call it after a drain.
void crew_adapt(struct crew *crew, uint64_t now);

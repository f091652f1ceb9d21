// One attachment: the events on a process, which all that it starts inherit, and their CPU time.
#pragma once

#include "source/rings.h"

// What all families of one watch share.
struct event_source {
    struct rings rings;
    struct perf_event_attr tracking, sampling;
    size_t descriptors;
};

typedef VECTOR(int) fd_list;

// All zeros is one with no events yet.
struct family {
    fd_list trackers, samplers;
    fd_list timers; // the CPU time of the whole family, the ended included
    size_t processes, members;
    bool stays;
    bool overlaps;   // a thread has both inherited events and been given its own
    bool had_others; // than members, since the last measurement
    uint64_t timed;  // by the timers, at the last measurement
    uint64_t summed; // from each member's clock and samples, since then
    uint64_t last_member_left;
};

// Close its rings also when this fails.
MUST_CHECK struct error *event_source_open(struct event_source *source, uint64_t frequency);

MUST_CHECK struct error *family_attach_thread(struct family *family, struct event_source *source,
                                              uint32_t tid);
void family_set_sampling(const struct family *family, bool enabled);

// The members' CPU time since the last call, in nanoseconds.
uint64_t family_measure(struct family *family);

bool family_is_finished(const struct family *family);

// Ends the inherited events too.
void family_close_events(struct family *family, struct event_source *source);

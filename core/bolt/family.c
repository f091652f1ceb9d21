#include "bolt/family.h"

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "linux/proc_scan.h"
#include "source/event.h"

enum {
    SAMPLE_SIZE = 48,
    SMALLEST_WANTED_RING = 256 << 10,
    RING_MEMORY = 256 << 20,
    SPARE_DESCRIPTORS = 256, // for the rest of the program
};

// A member that executes the file anew is no member for a moment.
#define MEMBERLESS_GRACE NS_PER_SECOND

struct error *event_source_open(struct event_source *source, uint64_t frequency) {
    long most = proc_sysctl("kernel/perf_event_max_sample_rate", 0);
    if (most > 0 && frequency > (uint64_t)most)
        frequency = (uint64_t)most;
    struct perf_event_attr common = {
        .type = PERF_TYPE_SOFTWARE,
        .sample_type = RINGS_REQUIRED_FIELDS,
        .sample_id_all = 1,
        .inherit = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    *source = (struct event_source){.tracking = common, .sampling = common};
    source->sampling.config = PERF_COUNT_SW_CPU_CLOCK;
    source->sampling.sample_period = NS_PER_SECOND / frequency;
    struct perf_event_attr *tracking = &source->tracking;
    tracking->config = PERF_COUNT_SW_DUMMY;
    tracking->mmap = tracking->mmap2 = tracking->comm = tracking->comm_exec = tracking->task = 1;

    size_t wanted = frequency * SAMPLE_SIZE / 2;
    return rings_open(&source->rings, wanted > SMALLEST_WANTED_RING ? wanted : SMALLEST_WANTED_RING,
                      RING_MEMORY);
}

static struct error *add_event(struct event_source *source, fd_list *events,
                               struct perf_event_attr attr, uint32_t tid, const struct ring *ring) {
    int event = event_open(&attr, (int)tid, ring ? ring->cpu : -1, 0);
    if (event < 0)
        return error_errno("perf_event_open");
    vector_push(events, event);
    source->descriptors++;
    if (ring && ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
        return error_errno("cannot join an event to its sample buffer");
    return NULL;
}

struct error *family_attach_thread(struct family *family, struct event_source *source,
                                   uint32_t tid) {
    struct rlimit limit;
    size_t needed = source->descriptors + 2 * source->rings.all.count + SPARE_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && needed > limit.rlim_cur)
        return error_new("EMFILE", "its threads need more than the %zu open files allowed",
                         (size_t)limit.rlim_cur);
    struct perf_event_attr timer = {.type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .inherit = 1,
                                    .exclude_kernel = 1}; // a count includes it all the same
    TRY(add_event(source, &family->timers, timer, tid, NULL));
    // Trackers come last, so that whatever they report as born has inherited the rest.
    vector_each (ring, &source->rings.all)
        TRY(add_event(source, &family->samplers, source->sampling, tid, ring));
    vector_each (ring, &source->rings.all)
        TRY(add_event(source, &family->trackers, source->tracking, tid, ring));
    return NULL;
}

void family_set_sampling(const struct family *family, bool enabled) {
    vector_each (event, &family->samplers)
        ioctl(*event, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

// The timers are exact, but cannot tell members from others. The sum can, but knows the end of a
// process's life only from its samples.
uint64_t family_measure(struct family *family) {
    uint64_t timed = 0;
    vector_each (timer, &family->timers) {
        uint64_t value;
        if (read(*timer, &value, sizeof value) == sizeof value)
            timed += value;
    }
    bool exact = !family->had_others && !family->overlaps && timed >= family->timed;
    uint64_t spent = exact ? timed - family->timed : family->summed;
    family->timed = timed;
    family->summed = 0;
    family->had_others = family->processes > family->members;
    return spent;
}

bool family_is_finished(const struct family *family) {
    return !family->processes || (!family->members && !family->stays &&
                                  clock_now() >= family->last_member_left + MEMBERLESS_GRACE);
}

static void close_events(struct event_source *source, fd_list *events) {
    vector_each (event, events)
        close(*event);
    source->descriptors -= events->count;
    vector_free(events);
}

void family_close_events(struct family *family, struct event_source *source) {
    close_events(source, &family->trackers);
    close_events(source, &family->samplers);
    close_events(source, &family->timers);
}

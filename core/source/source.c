#include "source/source.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "base/memory.h"
#include "source/duplicates.h"
#include "source/event.h"

enum {
    USUAL_CHAIN_SIZE = 256,
    // Switches come at the target's own rate, and in bursts.
    SWITCH_COPIES_RING = 32 << 20,
    SWITCH_CHAINS_RING = 4 << 20,
    SMALLEST_WANTED_RING = 512 * 1024
};

// Half a second of samples, so that loading a large library's symbols loses none.
static size_t wanted_ring_size(const struct source_settings *settings) {
    if (settings->off_cpu)
        return settings->stack_copy ? SWITCH_COPIES_RING : SWITCH_CHAINS_RING;
    size_t size = settings->frequency * (settings->stack_copy + USUAL_CHAIN_SIZE) / 2;
    return size > SMALLEST_WANTED_RING ? size : SMALLEST_WANTED_RING;
}

// The sample gives the stack. The records that follow it tell a wait from a preemption, and its
// end.
static void sample_switches(struct perf_event_attr *attr) {
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_CONTEXT_SWITCHES;
    attr->freq = 0;
    attr->sample_period = 1;
    attr->context_switch = 1;
}

struct error *source_open(struct source *source, const struct source_settings *settings) {
    *source = (struct source){
        .attr = {
            .sample_freq = settings->frequency,
            .freq = 1,
            .sample_type = RINGS_REQUIRED_FIELDS | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
            .read_format = PERF_FORMAT_LOST,
            .disabled = 1,
            .mmap = 1,
            .mmap2 = 1,
            .comm = 1,
            .comm_exec = 1,
            .task = 1,
            .sample_id_all = 1,
        }};
    struct perf_event_attr *attr = &source->attr;
    if (!event_by_name(settings->event, attr))
        return error_new("unsupported", "no event is called %s", settings->event);
    if (settings->off_cpu)
        sample_switches(attr);
    // Some PMUs refuse this bit, and an idle CPU counts no cycles anyway.
    attr->exclude_idle = attr->type == PERF_TYPE_SOFTWARE;
    if (settings->registers) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER;
        attr->sample_regs_user = settings->registers;
    }
    if (settings->stack_copy) {
        attr->sample_type |= PERF_SAMPLE_STACK_USER;
        attr->sample_stack_user = settings->stack_copy;
        attr->exclude_callchain_user = 1;
    }
    return rings_open(&source->rings, wanted_ring_size(settings), settings->ring_memory);
}

void source_remove_events(struct source *source) {
    while (source->events.count)
        close(source->events.items[--source->events.count]);
}

void source_close(struct source *source) {
    source_remove_events(source);
    vector_free(&source->events);
    id_map_free(&source->chosen_events);
    rings_close(&source->rings);
}

// The first event settles what this kernel grants this user; the rest must be like it.
static int open_negotiating(struct source *source, int pid, int cpu, unsigned long flags) {
    struct perf_event_attr attr = source->attr;
    attr.inherit = source->per_thread;
    for (;;) {
        int fd = event_open(&attr, pid, cpu, flags);
        if (fd >= 0)
            source->attr = attr;
        if (fd >= 0 || source->events.count)
            return fd;
        if (errno == EINVAL && attr.read_format)
            attr.read_format = 0; // PERF_FORMAT_LOST came with Linux 6.0
        else if (errno == EACCES && !attr.exclude_kernel && !attr.context_switch)
            attr.exclude_kernel = attr.exclude_hv = attr.exclude_callchain_kernel = 1;
        else
            return -1;
    }
}

struct error *source_add_events(struct source *source, int pid, unsigned long flags) {
    vector_each (ring, &source->rings.all) {
        int fd = open_negotiating(source, pid, ring->cpu, flags);
        if (fd < 0 && errno == ENODEV && source->events.count)
            continue; // the CPU has just gone offline
        if (fd < 0)
            return error_errno("perf_event_open");
        vector_push(&source->events, fd);
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
            return error_errno("cannot join an event to its sample buffer");
    }
    return NULL;
}

void source_enable(struct source *source, bool enabled) {
    vector_each (fd, &source->events)
        ioctl(*fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void source_wait(struct source *source, int wake_fd, uint64_t nanoseconds) {
    rings_wait(&source->rings, wake_fd, nanoseconds);
}

// A thread born during attachment can both inherit an event and be given one. This tells the
// records of the second event from those of the first.
static bool is_duplicate(struct source *source, const struct record *record) {
    if (!source->per_thread)
        return false;
    if (record->type == PERF_RECORD_EXIT)
        duplicates_forget_thread(&source->chosen_events, &source->rings, record->tid);
    return (record->type == PERF_RECORD_SAMPLE || record_is_switch(record)) &&
           duplicates_is_one(&source->chosen_events, record);
}

struct delivery {
    struct source *source;
    struct record_sink sink;
};

static void deliver(void *context, const struct record *record) {
    const struct delivery *delivery = context;
    if (!is_duplicate(delivery->source, record))
        delivery->sink.add(delivery->sink.context, record);
}

void source_drain(struct source *source, uint64_t horizon, struct record_sink sink) {
    struct delivery delivery = {source, sink};
    rings_drain(&source->rings, &source->attr, horizon, (struct record_sink){deliver, &delivery});
}

uint64_t source_lost(const struct source *source) {
    uint64_t total = 0;
    vector_each (fd, &source->events) {
        struct {
            uint64_t value, lost;
        } counts;
        if (read(*fd, &counts, sizeof counts) == sizeof counts)
            total += counts.lost;
    }
    return total;
}

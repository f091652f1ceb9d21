#include "source/sampler.h"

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
static size_t wanted_ring_size(const struct sampler_settings *settings) {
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

struct error *sampler_open(struct sampler *sampler, const struct sampler_settings *settings) {
    *sampler = (struct sampler){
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
    struct perf_event_attr *attr = &sampler->attr;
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
    return rings_open(&sampler->rings, wanted_ring_size(settings), settings->ring_memory);
}

static void detach_from(struct sampler *sampler, size_t kept) {
    while (sampler->events.count > kept)
        close(sampler->events.items[--sampler->events.count]);
}

void sampler_close(struct sampler *sampler) {
    detach_from(sampler, 0);
    vector_free(&sampler->events);
    id_map_free(&sampler->chosen_events);
    rings_close(&sampler->rings);
}

// The first event settles what this kernel grants this user; the rest must be like it.
static int open_negotiating(struct sampler *sampler, int pid, int cpu, unsigned long flags) {
    struct perf_event_attr attr = sampler->attr;
    attr.inherit = sampler->per_thread;
    for (;;) {
        int fd = event_open(&attr, pid, cpu, flags);
        if (fd >= 0)
            sampler->attr = attr;
        if (fd >= 0 || sampler->events.count)
            return fd;
        if (errno == EINVAL && attr.read_format)
            attr.read_format = 0; // PERF_FORMAT_LOST came with Linux 6.0
        else if (errno == EACCES && !attr.exclude_kernel && !attr.context_switch)
            attr.exclude_kernel = attr.exclude_hv = attr.exclude_callchain_kernel = 1;
        else
            return -1;
    }
}

static struct error *attach_each_cpu(struct sampler *sampler, int pid, unsigned long flags) {
    vector_each (ring, &sampler->rings.all) {
        int fd = open_negotiating(sampler, pid, ring->cpu, flags);
        if (fd < 0 && errno == ENODEV && sampler->events.count)
            continue; // the CPU has just gone offline
        if (fd < 0)
            return error_errno("perf_event_open");
        vector_push(&sampler->events, fd);
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
            return error_errno("cannot join an event to its sample buffer");
    }
    return NULL;
}

struct error *sampler_attach_cgroup(struct sampler *sampler, int directory) {
    struct error *error = attach_each_cpu(sampler, directory, PERF_FLAG_PID_CGROUP);
    if (error)
        detach_from(sampler, 0);
    return error;
}

struct error *sampler_attach_thread(struct sampler *sampler, uint32_t tid) {
    sampler->per_thread = true;
    return attach_each_cpu(sampler, (int)tid, 0);
}

void sampler_enable(struct sampler *sampler, bool enabled) {
    vector_each (fd, &sampler->events)
        ioctl(*fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

bool sampler_is_duplicate(struct sampler *sampler, const struct record *record) {
    if (!sampler->per_thread)
        return false;
    if (record->type == PERF_RECORD_EXIT)
        duplicates_forget_thread(&sampler->chosen_events, &sampler->rings, record->tid);
    return (record->type == PERF_RECORD_SAMPLE || record_is_switch(record)) &&
           duplicates_is_one(&sampler->chosen_events, record);
}

uint64_t sampler_lost(const struct sampler *sampler) {
    uint64_t total = 0;
    vector_each (fd, &sampler->events) {
        struct {
            uint64_t value, lost;
        } counts;
        if (read(*fd, &counts, sizeof counts) == sizeof counts)
            total += counts.lost;
    }
    return total;
}

// A source's events, which are attached to the node, to cgroups or to threads.
#include "source/source.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "base/memory.h"
#include "source/event.h"
#include "source/pmu.h"

enum {
    // For the target's libraries, the bundle and the recipe.
    SPARE_DESCRIPTORS = 256,
    // Threads born later than this are children of threads that have an event to inherit.
    SCAN_LIMIT = 4,
};

typedef VECTOR(int) fd_list;

struct event_group {
    fd_list samplers;
    fd_list switch_samplers;
    fd_list trackers, timers; // of a standing source
};

// Opens an event. If the first event may not sample the kernel, it is retried for user code only.
// Later events must have the same settings, so they are not retried.
static int open_negotiating(const struct source *source, struct perf_event_attr *attr, int pid,
                            int cpu, unsigned long flags) {
    int fd = event_open(attr, pid, cpu, flags);
    if (fd >= 0 || errno != EACCES || source->descriptors || attr->exclude_kernel ||
        attr->context_switch)
        return fd;
    attr->exclude_kernel = attr->exclude_hv = attr->exclude_callchain_kernel = 1;
    return event_open(attr, pid, cpu, flags);
}

// One event on each CPU. `pid` and `flags` are as for perf_event_open.
static struct error *add_events(struct source *source, fd_list *events,
                                struct perf_event_attr *wanted, int pid, unsigned long flags) {
    vector_each (ring, &source->rings.all) {
        struct perf_event_attr attr = *wanted;
        int fd = open_negotiating(source, &attr, pid, ring->cpu, flags);
        if (fd < 0 && errno == ENODEV && events->count)
            continue; // the CPU has just gone offline
        if (fd < 0)
            return error_errno("perf_event_open");
        *wanted = attr;
        vector_push(events, fd);
        source->descriptors++;
        if (source->copier && !source->probes.loaded)
            TRY(copier_attach(source->copier, fd));
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
            return error_errno("cannot join an event to its sample buffer");
    }
    return NULL;
}

static struct error *add_standing_events(struct source *source, struct event_group *group,
                                         int tid) {
    struct perf_event_attr tracker = source->attr;
    tracker.sample_type &= ~(uint64_t)PERF_SAMPLE_BRANCH_STACK;
    if (!source->descriptors) {
        source->standing_sampler = pmu_best_for_addresses(&tracker, &source->rings);
        source->attr.sample_type = source->standing_sampler.sample_type; // to decode its samples
    }
    struct perf_event_attr timer = {.type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .inherit = 1,
                                    .exclude_kernel = 1}; // the count still includes kernel time
    int fd = event_open(&timer, tid, -1, 0);
    if (fd < 0)
        return error_errno("perf_event_open");
    vector_push(&group->timers, fd);
    source->descriptors++;

    struct perf_event_attr sampler = source->standing_sampler;
    sampler.mmap = sampler.mmap2 = sampler.comm = sampler.comm_exec = sampler.task = 0;
    sampler.disabled = !source->is_enabled;
    tracker.config = PERF_COUNT_SW_DUMMY;
    tracker.sample_period = tracker.disabled = 0;
    // Trackers are opened last, so that each new task that they report has inherited the samplers.
    TRY(add_events(source, &group->samplers, &sampler, tid, 0));
    return add_events(source, &group->trackers, &tracker, tid, 0);
}

// Context switches are sampled by events of their own, so that sampling can pause while the
// switches are still recorded.
static struct error *add_switch_samplers(struct source *source, fd_list *events, int pid,
                                         unsigned long flags) {
    struct perf_event_attr attr = source->attr;
    attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
    attr.freq = attr.context_switch = 0;
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 0;
    attr.sample_period = 1;
    attr.disabled = !source->samples_switches;
    size_t first = events->count;
    TRY(add_events(source, events, &attr, pid, flags));
    for (size_t index = first; index < events->count; index++) {
        uint64_t id;
        if (ioctl(events->items[index], PERF_EVENT_IOC_ID, &id) < 0)
            return error_errno("cannot tell events apart");
        id_map_set(&source->switch_events, id, true);
    }
    return NULL;
}

static struct error *attach_to(struct source *source, const struct source_scope *scope, int pid,
                               unsigned long flags) {
    struct event_group *group = id_map_get_pointer(&source->groups, scope->group);
    if (!group) {
        group = xcalloc(1, sizeof *group);
        id_map_set_pointer(&source->groups, scope->group, group);
    }
    source->attr.inherit = source->per_thread;
    if (source->is_standing)
        return add_standing_events(source, group, pid);
    source->attr.disabled = !source->is_enabled;
    pmu_fix_period(&source->attr);
    TRY(add_events(source, &group->samplers, &source->attr, pid, flags));
    if (!source->attr.context_switch)
        return NULL;
    return add_switch_samplers(source, &group->switch_samplers, pid, flags);
}

// Checks the descriptor limit. A capture must fit all the remaining threads. A standing source
// takes as many as fit, so it checks only for the next one.
static struct error *check_descriptors(const struct source *source, size_t threads, size_t left) {
    struct rlimit limit;
    size_t cpus = source->rings.all.count, each = source->is_standing ? 2 * cpus + 1 : cpus;
    each *= source->attr.context_switch ? 2 : 1;
    size_t taken = source->descriptors + cpus + SPARE_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
        taken + (source->is_standing ? 1 : left) * each <= limit.rlim_cur)
        return NULL;
    return error_new("EMFILE", "%zu threads on %zu CPUs need %zu descriptors, and the limit is %zu",
                     threads, cpus, taken + left * each, (size_t)limit.rlim_cur);
}

static struct error *attach_new_threads(struct source *source, const struct source_scope *scope,
                                        struct id_map *seen, bool *has_attached) {
    SCOPED(id_list_free) id_list tids = {0};
    vector_each (pid, scope->pids)
        proc_list_threads(*pid, &tids);
    size_t left = 0;
    vector_each (tid, &tids)
        left += !id_map_get(seen, *tid);
    vector_each (tid, &tids) {
        if (id_map_get(seen, *tid))
            continue;
        id_map_set(seen, *tid, true);
        TRY(check_descriptors(source, tids.count, left--));
        struct error *error = attach_to(source, scope, (int)*tid, 0);
        if (error && error->errnum != ESRCH)
            return error;
        if (!error && scope->attached)
            vector_push(scope->attached, *tid);
        *has_attached |= !error;
        error_free(error);
    }
    return NULL;
}

static struct error *attach_threads(struct source *source, const struct source_scope *scope) {
    SCOPED(id_map_free) struct id_map seen = {0};
    bool has_attached = false;
    size_t before = SIZE_MAX;
    for (int scan = 0; scan < SCAN_LIMIT && seen.count != before; scan++) {
        before = seen.count;
        TRY(attach_new_threads(source, scope, &seen, &has_attached));
    }
    return has_attached ? NULL : error_new("ESRCH", "the process has exited");
}

struct error *source_add_cgroup(struct source *source, int directory, uint64_t group) {
    struct source_scope scope = {.group = group};
    struct error *error = attach_to(source, &scope, directory, PERF_FLAG_PID_CGROUP);
    if (error)
        source_detach(source, group);
    return error;
}

static bool attach_cgroups(struct source *source, const struct source_scope *scope) {
    for (size_t index = 0; index < scope->cgroup_count; index++) {
        struct error *error = source_add_cgroup(source, scope->cgroups[index], scope->group);
        if (error) {
            error_free(error);
            return false;
        }
    }
    return scope->cgroup_count > 0;
}

static struct error *attach_scope(struct source *source, const struct source_scope *scope) {
    if (scope->is_whole_node)
        return attach_to(source, scope, -1, 0);
    if (attach_cgroups(source, scope))
        return NULL;
    source->per_thread = true; // These events are inherited by whatever the threads start.
    if (scope->is_trial && scope->pids->count)
        return attach_to(source, scope, (int)scope->pids->items[0], 0);
    return attach_threads(source, scope);
}

// Attaches first, so that a missing PMU is reported before an unsafe one. That is harmless, because
// nothing is sampled until the source is enabled.
struct error *source_attach(struct source *source, const struct source_scope *scope) {
    TRY(attach_scope(source, scope));
    return pmu_check_time(&source->attr);
}

static void close_events(struct source *source, fd_list *events) {
    vector_each (fd, events)
        close(*fd);
    source->descriptors -= events->count;
    vector_free(events);
}

void source_detach(struct source *source, uint64_t group) {
    struct event_group *events = id_map_get_pointer(&source->groups, group);
    if (!events)
        return;
    close_events(source, &events->trackers);
    close_events(source, &events->samplers);
    close_events(source, &events->switch_samplers);
    close_events(source, &events->timers);
    free(events);
    id_map_set_pointer(&source->groups, group, NULL);
    id_map_free(&source->chosen_events); // some may have been this group's
}

static void enable_events(const fd_list *events, bool enabled) {
    vector_each (fd, events)
        ioctl(*fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void source_sample_switches(struct source *source, bool enabled) {
    if (source->samples_switches == enabled)
        return;
    source->samples_switches = enabled;
    id_map_each (slot, &source->groups)
        enable_events(&((const struct event_group *)slot->pointer)->switch_samplers, enabled);
}

void source_enable(struct source *source, bool enabled) {
    if (source->is_enabled == enabled)
        return;
    source->is_enabled = enabled;
    if (!enabled)
        source_sample_switches(source, false);
    id_map_each (slot, &source->groups)
        enable_events(&((const struct event_group *)slot->pointer)->samplers, enabled);
}

static uint64_t sum_readings(const fd_list *events, enum reading field) {
    uint64_t total = 0;
    vector_each (fd, events)
        total += event_read(*fd, field);
    return total;
}

static uint64_t sum_samplers(const struct source *source, enum reading field) {
    uint64_t total = 0;
    id_map_each (slot, &source->groups) {
        const struct event_group *group = slot->pointer;
        total +=
            sum_readings(&group->samplers, field) + sum_readings(&group->switch_samplers, field);
    }
    return total;
}

uint64_t source_lost(const struct source *source) {
    return sum_samplers(source, READING_LOST) + probes_lost(&source->probes) +
           (source->copier ? copier_lost(source->copier) : 0);
}

// A thread has an event for each CPU, and all of them are enabled while it runs on any.
double source_counted_share(struct source *source) {
    if (source->attr.type != PERF_TYPE_HARDWARE)
        return 1;
    uint64_t running = sum_samplers(source, READING_RUNNING) - source->time_running;
    uint64_t enabled = sum_samplers(source, READING_ENABLED) - source->time_enabled;
    source->time_running += running;
    source->time_enabled += enabled;
    enabled /= source->per_thread ? source->rings.all.count : 1;
    return running < enabled ? (double)running / (double)enabled : 1;
}

uint64_t source_cpu_time(const struct source *source, uint64_t group) {
    const struct event_group *events = id_map_get_pointer(&source->groups, group);
    return events ? sum_readings(&events->timers, READING_COUNT) : 0;
}

#include "source/source.h"

#include "base/clock.h"
#include "base/compare.h"
#include "base/memory.h"
#include "source/event.h"
#include "source/pmu.h"

enum {
    USUAL_CHAIN_SIZE = 256,
    STANDING_SAMPLE_SIZE = 48,
    PERF_STACK_COPY = 65528, // the most that the kernel takes
    STACK_TOP_COPY = 256,    // holds the return addresses that frame pointers skip
    USUAL_BPF_COPY = 12 << 10,
    DEEPEST_STACK = 4 << 20,
    DEEPEST_STACK_AT_SWITCHES = 256 << 10,
    // Copying takes about 0.15 µs a KB, so this many bytes a second cost a thread a sixth of its
    // time.
    MOST_COPIED = 1 << 30,
    // Switches come at the target's own rate, and in bursts.
    SWITCH_COPIES_RING = 32 << 20,
    SWITCH_CHAINS_RING = 4 << 20,
    SMALLEST_WANTED_RING = 512 * 1024
};

// A ring buffer can hold a burst of perf's stack copies. The copier instead takes about half of the
// switches that reach it, chosen at random, and keeps to its own limit when jitprof is delayed.
static const struct thinning THINNING_FOR_PERF = {.allowed = 500, .burst = 250};
static const struct thinning THINNING_FOR_COPIER = {.allowed = 2000, .burst = 2000};

// At least a third of a second of samples, so that loading a large library's symbols loses none.
static size_t wanted_ring_size(const struct source_settings *settings, size_t copy, size_t least) {
    if (settings->off_cpu)
        return settings->copies_stacks ? SWITCH_COPIES_RING : SWITCH_CHAINS_RING;
    size_t each = settings->is_standing ? STANDING_SAMPLE_SIZE : copy + USUAL_CHAIN_SIZE;
    return greater(settings->frequency * each / 3, least);
}

static size_t deepest_stack(const struct source_settings *settings) {
    size_t affordable =
        settings->off_cpu ? DEEPEST_STACK_AT_SWITCHES : MOST_COPIED / settings->frequency;
    return greater(COPIER_USUAL_STACK, lesser(affordable, DEEPEST_STACK));
}

// A ring must hold the deepest stack twice over.
static struct error *open_with_copier(struct source *source,
                                      const struct source_settings *settings) {
    if (source->attr.type == PERF_TYPE_TRACEPOINT)
        return error_new("unsupported", "BPF cannot copy stacks at a tracepoint");
    if (pmu_is_timed(&source->attr))
        return error_new("unsupported", "copying a deep stack takes too long for a PMU interrupt");
    TRY(copier_check_kernel());
    size_t deepest = deepest_stack(settings);
    size_t wanted = wanted_ring_size(settings, USUAL_BPF_COPY, 2 * deepest);
    TRY(rings_open(&source->rings, wanted, settings->ring_memory));
    struct copier_settings chosen = {.deepest_stack = lesser(deepest, source->rings.size / 2),
                                     .at_switches = settings->off_cpu,
                                     .only_waits = settings->off_cpu && !settings->also_on_cpu};
    chosen.probe_pc = settings->at_probes ? settings->pc_place : 0;
    TRY(copier_load(chosen, &source->copier));
    return copier_connect(source->copier, &source->rings);
}

static struct error *open_rings(struct source *source, const struct source_settings *settings) {
    if (settings->copies_stacks && settings->copier != COPIER_PERF) {
        struct error *error = open_with_copier(source, settings);
        if (!error || settings->copier == COPIER_BPF)
            return error;
        source_close(source);
        source->copier_problem = error;
    }
    if (settings->registers) {
        source->attr.sample_type |= PERF_SAMPLE_STACK_USER;
        source->attr.sample_stack_user = settings->copies_stacks ? PERF_STACK_COPY : STACK_TOP_COPY;
    }
    size_t least = settings->is_standing ? SMALLEST_WANTED_RING / 2 : SMALLEST_WANTED_RING;
    size_t wanted = wanted_ring_size(settings, source->attr.sample_stack_user, least);
    return rings_open(&source->rings, wanted, settings->ring_memory);
}

// Switch records show whether a thread blocked or was preempted, and when it ran again. Separate
// events sample the stack.
static void record_switches(struct perf_event_attr *attr, bool samples_clock) {
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = samples_clock ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_DUMMY;
    attr->context_switch = 1;
    if (!samples_clock) {
        attr->freq = 0;
        attr->sample_period = 1;
    }
}

// The probes' BPF program triggers the samples, and gives each one's weight as raw data. The
// scope's events then report only threads and mappings.
static void sample_probes(struct perf_event_attr *attr) {
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_BPF_OUTPUT;
    attr->freq = 0;
    attr->sample_period = 1;
    attr->sample_type |= PERF_SAMPLE_RAW;
}

static void sample_addresses(struct perf_event_attr *attr, uint64_t frequency) {
    attr->freq = 0;
    attr->sample_period = NS_PER_SECOND / frequency;
    attr->sample_type = RINGS_REQUIRED_FIELDS;
    attr->read_format = 0;
    attr->exclude_kernel = attr->exclude_hv = 1;
}

struct error *source_open(struct source *source, const struct source_settings *settings) {
    *source = (struct source){
        .is_standing = settings->is_standing,
        .attr = {
            .sample_freq = settings->frequency,
            .freq = 1,
            .sample_type = RINGS_REQUIRED_FIELDS | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
            .read_format = EVENT_READINGS,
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
        record_switches(attr, settings->also_on_cpu);
    if (settings->at_probes)
        sample_probes(attr);
    if (settings->is_standing)
        sample_addresses(attr, settings->frequency);
    // Some PMUs refuse this bit, and an idle CPU counts no cycles anyway.
    attr->exclude_idle = attr->type == PERF_TYPE_SOFTWARE;
    if (settings->registers) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER;
        attr->sample_regs_user = settings->registers;
    }
    attr->exclude_callchain_user = settings->copies_stacks;
    attr->exclude_callchain_kernel = settings->omits_kernel_frames;
    TRY(open_rings(source, settings));
    source->thinning = source->copier ? THINNING_FOR_COPIER : THINNING_FOR_PERF;
    source->hit_lock_limit = source->rings.hit_lock_limit;
    if (!settings->at_probes)
        return NULL;
    return probes_open(&source->probes, source->copier ? copier_descriptors(source->copier) : NULL,
                       *attr, &source->rings, settings->frequency, settings->pc_place);
}

void source_stop(struct source *source) {
    SCOPED(id_map_free) struct id_map groups = {0};
    id_map_each (slot, &source->groups)
        id_map_set(&groups, slot->key, true);
    id_map_each (slot, &groups)
        source_detach(source, slot->key);
    id_map_free(&source->groups);
    id_map_free(&source->chosen_events);
    id_map_free(&source->switch_events);
    probes_close(&source->probes);
    rings_close(&source->rings);
}

void source_close(struct source *source) {
    source_stop(source);
    copier_free(source->copier);
    error_free(source->copier_problem);
    source->copier = NULL;
    source->copier_problem = NULL;
}

size_t source_memory(const struct source *source) {
    return source->rings.size * source->rings.all.count;
}

void source_wait(struct source *source, int wake_fd, uint64_t nanoseconds) {
    if (source->attr.context_switch)
        source_sample_switches(
            source, thinning_is_on(&source->thinning, source->descriptors, &nanoseconds));
    rings_wait(&source->rings, wake_fd, nanoseconds);
    // A drain may take long, so the event stays on for it only if it is on for most of the time.
    if (source->thinning.skipped > 0.5)
        source_sample_switches(source, false);
}

// A thread born during attachment can both inherit an event and be given one. For each thread and
// CPU, the event that reports first is the one that counts.
static bool is_duplicate(struct source *source, const struct record *record) {
    if (!source->per_thread)
        return false;
    if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT)
        vector_each (ring, &source->rings.all)
            id_map_set(&source->chosen_events, id_pair(record->tid, (uint32_t)ring->cpu), 0);
    // A second sample of a switch only takes the place of the first.
    if ((record->type != PERF_RECORD_SAMPLE && !record_is_switch(record)) || record->is_of_switch)
        return false;
    uint64_t key = id_pair(record->tid, record->cpu);
    uint64_t chosen = id_map_get(&source->chosen_events, key);
    if (!chosen)
        id_map_set(&source->chosen_events, key, record->event_id);
    return chosen && chosen != record->event_id;
}

struct delivery {
    struct source *source;
    struct record_sink sink;
};

static void deliver(void *context, const struct record *record) {
    const struct delivery *delivery = context;
    struct record completed = *record;
    completed.is_of_switch = record->type == PERF_RECORD_SAMPLE &&
                             id_map_get(&delivery->source->switch_events, record->event_id);
    if (record_is_switch(record) && (record->misc & PERF_RECORD_MISC_SWITCH_OUT))
        thinning_count(&delivery->source->thinning, record->time);
    if (delivery->source->probes.loaded && record->type == PERF_RECORD_SAMPLE)
        completed.sample.period = record->sample.raw_word;
    if (delivery->source->copier && record->type == PERF_RECORD_SAMPLE)
        copier_complete(delivery->source->copier, &completed);
    if (delivery->source->copier && record->type == PERF_RECORD_LOST)
        copier_note_loss(delivery->source->copier, record->cpu);
    if (!is_duplicate(delivery->source, &completed))
        delivery->sink.add(delivery->sink.context, &completed);
}

void source_drain(struct source *source, uint64_t horizon, struct record_sink sink) {
    struct delivery delivery = {source, sink};
    rings_drain(&source->rings, &source->attr, horizon, (struct record_sink){deliver, &delivery});
}

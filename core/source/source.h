// Where samples come from: the kernel's sampling events, and the rings that they write to. A source
// delivers their records as one stream in order of time.
#pragma once

#include "base/id_map.h"
#include "linux/proc_scan.h"
#include "source/copier.h"
#include "source/probes.h"
#include "source/thinning.h"

enum copier_choice {
    COPIER_AUTO, // BPF wherever it is safe and loads
    COPIER_BPF,
    COPIER_PERF,
};

struct source_settings {
    const char *event;
    uint64_t frequency;
    size_t ring_memory; // for all CPUs together
    uint64_t registers; // mask of the user registers that go with a sample
    bool copies_stacks; // instead of having the kernel follow frame pointers
    bool omits_kernel_frames;
    enum copier_choice copier;
    bool off_cpu;      // in place of the event: record every context switch, and sample some
    bool also_on_cpu;  // with that: sample the event too, and threads that are preempted
    bool at_probes;    // in place of the event: take samples where `probes` are armed
    uint32_t pc_place; // for those: where the kernel's pt_regs has the program counter
    // For a watch that runs for months. A sample is only an address in user code, with the CPU's
    // branch records if it has any. Task and mapping records arrive even while sampling is
    // disabled, and CPU time is counted.
    bool is_standing;
};

// What the events attach to: the whole node, else the cgroups, or failing that each thread of
// `pids`.
struct source_scope {
    bool is_whole_node;
    const int *cgroups; // directories
    size_t cgroup_count;
    const id_list *pids;
    bool is_trial;     // `pids` then holds one thread, and no other is attached to
    uint64_t group;    // any number; the events of one group are detached together
    id_list *attached; // if not NULL, is given the threads that got events
};

// Code outside this folder may use only the first six members.
struct source {
    struct probes probes;
    struct perf_event_attr attr;  // as the kernel accepted it
    struct copier *copier;        // NULL where perf copies the stacks
    struct error *copier_problem; // why that is, if it was not asked for
    bool per_thread;
    bool hit_lock_limit; // the rings would be larger, if more memory could be locked

    struct rings rings;
    struct id_map groups; // number -> struct event_group
    size_t descriptors;
    bool is_standing, is_enabled;
    struct perf_event_attr standing_sampler;
    uint64_t time_enabled, time_running; // as last read
    struct id_map switch_events;         // the ids of those that sample switches
    struct thinning thinning;
    bool samples_switches;
    struct id_map chosen_events; // (tid, cpu) -> the event whose samples count
};

// Close the source also when this fails.
MUST_CHECK struct error *source_open(struct source *source, const struct source_settings *settings);
// Releases the events and the rings. The copier stays until the source is closed.
void source_stop(struct source *source);
void source_close(struct source *source);

// What was attached before a failure stays attached.
MUST_CHECK struct error *source_attach(struct source *source, const struct source_scope *scope);

// For a source that is attached to cgroups. A failure leaves nothing of the group.
MUST_CHECK struct error *source_add_cgroup(struct source *source, int directory, uint64_t group);

// Also ends the events that were inherited from the group's.
void source_detach(struct source *source, uint64_t group);

// A source starts disabled. The setting also holds for what is attached later.
void source_enable(struct source *source, bool enabled);

// Switches are recorded once the source is enabled, but sampled only after this.
void source_sample_switches(struct source *source, bool enabled);

// Returns when there is much to drain, `wake_fd` is readable, or the time has passed.
void source_wait(struct source *source, int wake_fd, uint64_t nanoseconds);

// Delivers the records up to the time `horizon`, oldest first.
void source_drain(struct source *source, uint64_t horizon, struct record_sink sink);

// Records that found their ring full; 0 on kernels that do not count them.
uint64_t source_lost(const struct source *source);

// The share of the time since the last call in which the event had a hardware counter. It is below
// 1 when the kernel multiplexed the PMU.
double source_counted_share(struct source *source);

// For a standing source: the nanoseconds for which the group's threads and all that they started
// have run, those that have ended included.
uint64_t source_cpu_time(const struct source *source, uint64_t group);

// The bytes that are locked for the rings.
size_t source_memory(const struct source *source);

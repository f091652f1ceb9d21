// The sampling events of one capture, and the rings that they write to.
#pragma once

#include "base/id_map.h"
#include "source/rings.h"

struct sampler_settings {
    const char *event;
    uint64_t frequency;
    size_t ring_memory;  // for all CPUs together
    uint64_t registers;  // mask of the user registers that go with a sample
    uint32_t stack_copy; // bytes; 0 has the kernel follow frame pointers instead
    bool off_cpu;        // in place of the event: sample and record every context switch
};

struct sampler {
    struct perf_event_attr attr; // as the kernel accepted it
    struct rings rings;
    VECTOR(int) events;
    bool per_thread;
    struct id_map chosen_events; // (tid, cpu) -> the event whose samples count
};

// Close the sampler also when this fails.
MUST_CHECK struct error *sampler_open(struct sampler *sampler,
                                      const struct sampler_settings *settings);
void sampler_close(struct sampler *sampler);

// Samples everything in the cgroup. After a failure, threads can still be attached.
MUST_CHECK struct error *sampler_attach_cgroup(struct sampler *sampler, int directory);

// Samples the thread and whatever it starts from now on.
MUST_CHECK struct error *sampler_attach_thread(struct sampler *sampler, uint32_t tid);

void sampler_enable(struct sampler *sampler, bool enabled);

// A thread born during attachment can both inherit an event and be given one. This tells the
// records of the second event from those of the first.
bool sampler_is_duplicate(struct sampler *sampler, const struct record *record);

// Records that found their ring full; 0 on kernels that do not count them.
uint64_t sampler_lost(const struct sampler *sampler);

// Samples that are taken at uprobes in a runtime's allocator, and weighed in bytes.
//
// A probe is opened on one thread. The kernel then traps every thread of that process, including
// later ones, and no other process. Only a BPF program sees all those hits, so that program
// triggers the samples. A probe is removed when its descriptor is closed, and stops working when
// its thread ends.
//
// A probe for a CPU or a cgroup would trap every process that maps the file, and an inherited one
// would keep its process from starting threads. Return probes are not used, because they modify the
// stack.
#pragma once

#include "linux/bpf_object.h"
#include "source/probe_site.h"
#include "source/rings.h"

struct probes {
    struct object_descriptors own;           // unless the program is the copier's
    const struct object_descriptors *loaded; // NULL in a source that has no probes
    VECTOR(int) samplers;                    // one for each CPU
    uint64_t interval;
};

// Fails where this kernel or this user can have no probes. It touches no process.
MUST_CHECK struct error *probes_check(void);

// The program that has the copier built in.
struct object_source probes_with_copier(void);

// `attr` says what a sample holds. `copier` is that program, or NULL if perf copies the stacks.
// Close the probes also when this fails.
MUST_CHECK struct error *probes_open(struct probes *probes, const struct object_descriptors *copier,
                                     struct perf_event_attr attr, const struct rings *rings,
                                     uint64_t frequency, uint32_t pc_place);
void probes_close(struct probes *probes);

// `file` is the one that the thread's process has mapped at the probe's address.
MUST_CHECK struct error *probes_arm(struct probes *probes, struct allocator_probe probe, int file,
                                    uint32_t tid, int *armed);

// Since the probe at this address was last armed.
uint64_t probes_hits(const struct probes *probes, uint64_t address);

uint64_t probes_lost(const struct probes *probes);

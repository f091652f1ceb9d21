// The BPF copier, which takes the place of perf's own copy of the stack. It copies as much of the
// stack as is in use, and what else a runtime needs from the instant of the sample.
#pragma once

#include "base/id_map.h"
#include "linux/bpf_object.h"
#include "source/rings.h"
#include "source/snapshot.h"

struct copier;

// Fails, with the reason, where BPF cannot or must not read a process's memory.
MUST_CHECK struct error *copier_check_kernel(void);

// Call `copier_check_kernel` first. If the settings have `probe_pc`, this loads the probe program,
// which includes the copier.
MUST_CHECK struct error *copier_load(struct copier_settings settings, struct copier **loaded);
void copier_free(struct copier *copier);

const struct object_descriptors *copier_descriptors(const struct copier *copier);

// Whether reading user memory from BPF can freeze a kernel of this release, as uname gives it.
bool copier_can_freeze(const char *release);

// Has the copier write to these rings, which must outlive it.
MUST_CHECK struct error *copier_connect(struct copier *copier, struct rings *rings);

// Has the copier run at each sample of this event.
MUST_CHECK struct error *copier_attach(struct copier *copier, int event);

// Outputs that found their ring full. Each stands for one sample.
uint64_t copier_lost(const struct copier *copier);

// Gives a sample the memory that was copied for it, which lasts until the next call.
void copier_complete(struct copier *copier, struct record *sample);

// Discards this CPU's pending memory. Its sample was lost, and the next sample must not get it.
void copier_note_loss(struct copier *copier, uint32_t cpu);

// Says how far a walk up the sample's stack got, so that its thread's next copies are long enough
// and no longer.
void copier_note_walk(struct copier *copier, const struct record *sample, size_t bytes_used,
                      bool wanted_more);

// Predicts `copied_thread` of a thread's samples. The copier uses the ids of the initial pid
// namespace, so this returns 0 when jitprof runs in another one. Only a sample then gives the
// value.
uint64_t copier_foretell_thread(const struct copier *copier, uint32_t pid, uint32_t tid);

// `thread` is a sample's `copied_thread`. The plan is for its whole process; NULL removes it.
void copier_set_plan(struct copier *copier, uint64_t thread, const struct snapshot_plan *plan);
void copier_set_thread_word(struct copier *copier, uint64_t thread, uint64_t word);

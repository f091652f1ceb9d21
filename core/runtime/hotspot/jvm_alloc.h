// HotSpot's allocator. Each thread takes objects from a buffer of its own (a TLAB), and tells
// AllocTracer of any that does not fit: see src/hotspot/share/gc/shared/memAllocator.cpp.
#pragma once

#include "runtime/hotspot/jvm_state.h"
#include "runtime/runtime.h"

struct jvm_alloc {
    struct probe_site buffer; // the offsets in a Thread
    uint64_t ended_at;        // the address of the JVM's sum for ended threads, or 0
    uint64_t ended;           // or else that sum, as far as it was seen
    struct id_map counts;     // tid -> bytes at the last reading
    struct id_map first_read; // a class with its name -> when that was first read
    uint64_t class;           // of the walk in progress
};

// Gives the addresses in the process. Fails with "symbols-missing" for a stripped libjvm.so.
MUST_CHECK struct error *jvm_alloc_find(struct jvm_alloc *alloc, const struct vmstructs *vm,
                                        struct vm_exports exports,
                                        struct allocator_probe probes[ALLOCATOR_PROBES]);
void jvm_alloc_free(struct jvm_alloc *alloc);

// What ThreadMXBean would give for all threads together.
bool jvm_alloc_count(struct jvm_alloc *alloc, struct jvm *jvm, uint64_t *bytes);

// Call these around a walk that starts at a probe. The second replaces the allocator's frames with
// the allocated class.
void jvm_alloc_begin_walk(struct jvm_alloc *alloc, const struct frame *probed);
void jvm_alloc_end_walk(struct jvm_alloc *alloc, struct jvm *jvm, struct walk *walk);

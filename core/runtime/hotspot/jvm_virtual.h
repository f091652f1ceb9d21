// Virtual threads. One that has yielded gets its frames back a few at a time. The rest stay frozen
// in a chain of stack chunks in the Java heap, which only the BPF copier can read in time.
#pragma once

#include "runtime/hotspot/jvm_heap.h"
#include "runtime/snapshot.h"
#include "unwind/walk.h"

struct jvm;

struct jvm_virtual {
    struct jvm_heap heap;
    struct member first_known_class; // size 0 if chunks cannot be read in this JVM
    uint64_t entry_size;             // of a ContinuationEntry on the stack
    const struct symbol *entry_label;

    // These are learnt when the first frozen frames are met.
    bool was_studied, is_understood;
    uint64_t thread_entry;       // JavaThread::_cont_entry
    uint64_t entry_continuation; // ContinuationEntry::_cont
    uint64_t tail;               // of a Continuation
    struct {
        uint64_t parent, size, sp, bottom, argument_size, owner, stack;
    } chunk;
};

void jvm_virtual_load(struct jvm *jvm, const struct vmstructs *vm);

// False until frozen frames have been met, so that other JVMs pay nothing. The thread's word must
// be its JavaThread.
bool jvm_virtual_plan(struct jvm *jvm, struct plan_builder *builder);

// Adds the frozen frames, or a marker in their place, and moves the walk to the carrier's frames.
// The walk stands at the return barrier, or else within the stubs that thaw frames.
bool jvm_virtual_leave(struct jvm *jvm, struct walk *walk, bool is_at_barrier);

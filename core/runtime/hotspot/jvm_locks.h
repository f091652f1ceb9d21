// The lock that a blocking thread waits for, and the thread that holds it. A lock may change hands
// within microseconds, so the BPF copier takes both with the stack.
#pragma once

#include "runtime/hotspot/jvm_holders.h"
#include "unwind/walk.h"

struct jvm_locks;

// NULL when the JVM's tables do not say enough.
struct jvm_locks *jvm_locks_open(struct jvm *jvm, const struct vmstructs *vm);
void jvm_locks_close(struct jvm_locks *locks);

// Adds nothing until the JVM has loaded its classes. The thread's word must be its JavaThread.
void jvm_locks_plan(struct jvm_locks *locks, struct plan_builder *builder);

// Puts a marker for the lock at the leaf of the finished walk, and below it one for the holder.
void jvm_locks_mark(struct jvm_locks *locks, struct walk *walk);

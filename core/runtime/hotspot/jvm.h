// Walks the frames of a HotSpot JVM from outside, by its own description of its structures.
//
// Stack words come from the sample's copy. Code and metadata are read a little later from the
// running JVM, so see jvm_epoch.h for how a name is known to be that of the sampled code.
#pragma once

#include "base/error.h"
#include "runtime/hotspot/jvm_threads.h"
#include "runtime/hotspot/vmstructs.h"
#include "unwind/walk.h"

struct jvm;

// What a walk has learnt at the last place where native code called Java.
struct java_entry {
    size_t frames_above_root; // not 0 once the thread's first Java method was passed
    bool has_earlier_java;
    struct frame earlier_java; // where to go on if the native frames cannot be unwound
};

struct jvm_source {
    struct remote *live;        // sees the process as it is now
    struct remote_cache *pages; // of `live`; emptied before each batch of samples
    struct vm_exports exports;  // used only while opening
    bool wants_lines, wants_locks;
};

// Fails with "starting" while a later try may succeed, else with "unsupported".
MUST_CHECK struct error *jvm_open(const struct jvm_source *source, struct jvm **opened);
void jvm_close(struct jvm *jvm);

// NULL when this JVM's thread names cannot be read.
struct jvm_threads *jvm_threads(const struct jvm *jvm);

// Call it before each batch, at a time when all of the batch's samples have been taken.
void jvm_begin_batch(struct jvm *jvm);

bool jvm_owns(const struct jvm *jvm, uint64_t pc);

// Adds the walk's frame, with what is inlined in it, and moves on. False when the walk has ended.
bool jvm_step(struct jvm *jvm, struct walk *walk, struct java_entry *entry);

// Call it after each walk. If true, what was read may have been freed already: walk once more.
bool jvm_unloaded_meanwhile(struct jvm *jvm);

// Finds the Java thread that holds a lock, from the owner that the lock records.
#pragma once

#include "base/vector.h"
#include "runtime/hotspot/jvm_heap.h"
#include "symbols/symbol.h"

struct jvm;

struct jvm_holder {
    uint64_t thread, stack_start, stack_end;
    uint64_t id;    // of its java.lang.Thread, which no other ever has; 0 if it could not be read
    uint64_t since; // it has existed at least since then
    uint32_t tid;
    const struct symbol *label;
    uint64_t named_at;
};

struct jvm_holders {
    const struct jvm_heap *heap;
    bool has_handles; // by which a thread and a monitor refer to their objects
    struct member object, stack_base, stack_size, lock_stack, lock_stack_base, lock_stack_top;
    uint64_t id_field, peer_field; // of java.lang.Thread
    VECTOR(struct jvm_holder) all;
    uint64_t listed, next_listing;
};

// `heap` must outlive the result. The caller sets the fields of java.lang.Thread.
struct jvm_holders jvm_holders_load(const struct vmstructs *vm, const struct jvm_heap *heap);
void jvm_holders_free(struct jvm_holders *holders);

// Reads the JVM's threads anew.
void jvm_holders_list(struct jvm_holders *holders, struct jvm *jvm);

// These return NULL if there is no such thread. The second takes the address of a JavaThread or an
// address in its stack; an earlier thread may have had the same address. The third searches the
// running JVM for the thread that has locked the object without a monitor.
struct jvm_holder *jvm_holder_by_id(struct jvm_holders *holders, struct jvm *jvm, uint64_t id,
                                    uint64_t time);
struct jvm_holder *jvm_holder_by_address(struct jvm_holders *holders, struct jvm *jvm,
                                         uint64_t address, uint64_t time);
struct jvm_holder *jvm_holder_by_object(struct jvm_holders *holders, struct jvm *jvm,
                                        uint64_t object, uint64_t time);

// The marker with the thread's name, or NULL if that was never read.
const struct symbol *jvm_holder_label(struct jvm_holder *holder, struct jvm *jvm, uint64_t time);

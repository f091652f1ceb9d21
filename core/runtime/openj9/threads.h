// The VM's threads, and what the BPF copier takes of them with each sample.
#pragma once

#include "runtime/openj9/vm.h"
#include "runtime/runtime.h"

// The interpreter keeps the running method and its frame in an object on the C stack, and tells the
// thread of them only now and then. These are the object's first members.
struct j9_interpreter {
    uint64_t vm, thread, arguments, method, next_action, next_method;
};

enum {
    J9_INTERPRETER_DEPTH = 512 // it lies within this many bytes below the glue's frame
};

// The thread's J9VMThread, or 0.
uint64_t j9_threads_find(struct j9_vm *vm, struct thread_query query);
bool j9_threads_name(struct j9_vm *vm, struct thread_query query, struct buffer *name);

// Has the copier take the thread's fields, its entries into Java and its Java stack.
bool j9_threads_plan(struct j9_vm *vm, struct plan_builder *builder);

// The J9VMThread that it took with a sample, or 0.
uint64_t j9_thread_in_snapshot(const struct j9_vm *vm, struct remote *instant);

// The VM's threads, and what the BPF copier takes of them with each sample.
#pragma once

#include "runtime/openj9/vm.h"
#include "runtime/runtime.h"

// The first members of the interpreter's object on the C stack. The interpreter keeps the running
// method and its frame there, and copies them to the J9VMThread only now and then.
struct j9_interpreter {
    uint64_t vm, thread, arguments, method, next_action, next_method;
};

enum {
    J9_INTERPRETER_DEPTH = 512 // it lies within this many bytes below the glue's frame
};

// The thread's J9VMThread, or 0.
uint64_t j9_threads_find(struct j9_vm *vm, struct thread_query query);
bool j9_threads_name(struct j9_vm *vm, struct thread_query query, struct buffer *name);

// Adds steps that copy the thread's fields, its entries into Java and its Java stack.
bool j9_threads_plan(struct j9_vm *vm, struct plan_builder *builder);

// The address of the J9VMThread in a sample's snapshot, or 0.
uint64_t j9_thread_in_snapshot(const struct j9_vm *vm, struct remote *instant);

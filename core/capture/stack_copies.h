// Unwinds the stack copies in samples, while their processes are still there to be read.
#pragma once

#include "capture/chain.h"
#include "runtime/openj9/glue.h"
#include "unwind/unwinder.h"

struct unwind_rules {
    bool walks_hotspot;
    bool wants_lines;
    bool stop_at_jit;
    bool reads_openj9_headers;
};

// Start one as {.rules = rules}.
struct stack_copies {
    struct unwind_rules rules;
    struct native_unwinder native;
    struct openj9_glue openj9_glue;
    struct walk walk;
    uint64_t batch;
    struct error *jvm_problem; // why the first JVM that could not be walked could not
};

// What is read of one process's memory.
struct process_view;
void process_view_free(struct process_view *view);

void stack_copies_free(struct stack_copies *copies);

// Call it once all the samples that will be unwound next have been taken.
void stack_copies_begin_batch(struct stack_copies *copies);

// Reads a JVM's tables and symbols now. Done later, that would hold up the first samples, and what
// the JVM unloads meanwhile could not be named.
void stack_copies_prepare(struct stack_copies *copies, struct process *process);

// NULL unless the process has a JVM whose thread names can be read.
struct jvm_threads *stack_copies_java_threads(struct process *process);

// Adds the sample's user frames to the chain.
void stack_copies_unwind(struct stack_copies *copies, struct chain *chain,
                         const struct record *record);

// For a sample without a stack copy, whose user frames start at entry `first` of its chain: the
// return address that the frame pointers skipped after that frame, or 0.
uint64_t stack_copies_skipped_caller(struct stack_copies *copies, struct process *process,
                                     const struct record *record, size_t first);

// Walks Go's frames, from one of a thread's stacks to another, and names them.
#pragma once

#include "runtime/go/site.h"
#include "runtime/go/thread.h"

struct go_walker {
    struct runtime_process process;
    struct go_sites sites;
    VECTOR(struct walked_frame) unnamed;

    // Of the current walk.
    bool is_stepping; // or else the kernel has followed frame pointers
    bool has_scheduled;
    struct go_thread thread; // follows the walk
    bool is_on_other_stack;
    struct stack_copy sampled_stack;
    struct buffer other_stack;
};

// These are the functions of `struct runtime`, for a `go_walker`.
void go_begin_walk(void *instance);
enum step go_step(void *instance, struct walk *walk);
bool go_bridge_gap(void *instance, struct walk *walk);
bool go_find_rule(void *instance, const struct walk *walk, uint64_t address,
                  struct return_rule *rule);
bool go_end_walk(void *instance, struct walk *walk);

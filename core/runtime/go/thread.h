// A thread of Go runs on its goroutine's stack, on its own system stack, or on a signal's. The BPF
// copier takes the ones that the sample did not land on. It misses one in these cases:
// - in a signal handler that interrupted the system stack;
// - in a clock read or a signal handler, if the goroutine's stack is over 64 KiB deep;
// - on arm64, in C code that uses the register x28.
#pragma once

#include "runtime/runtime.h"

// Returns false if a later try may add more.
bool go_thread_plan(const struct runtime_process *process, struct plan_builder *builder);

// Where a goroutine goes on when its thread returns from the system stack.
struct go_resumption {
    uint64_t pc, sp, link;
};

struct go_thread {
    bool is_known;
    uint64_t system_start, system_sp; // the part of the system stack that a switch to it uses
    uint64_t stack_start, stack_end;  // the goroutine's; 0 if there is none
    struct go_resumption goroutine;
};

// `instant` may be NULL.
struct go_thread go_thread_read(struct remote *instant);

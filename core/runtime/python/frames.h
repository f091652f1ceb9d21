// A thread's Python frames: the plan by which the copier takes them, and their labels.
#pragma once

#include "base/interner.h"
#include "runtime/python/layout.h"
#include "runtime/runtime.h"

// The frames that one call of the interpreter's loop runs.
struct py_run {
    size_t end;     // among the labels; it starts where the one before ends
    uint64_t place; // an address in that call's native frame; 0 before 3.11, which gives none
};

struct py_frames {
    const struct py_layout *layout;
    struct runtime_process process;
    struct interner labels;
    struct buffer text, path, lines;

    // Of the last sample, leaf first.
    VECTOR(const struct symbol *) stack;
    VECTOR(struct py_run) runs;
    bool is_cut, is_collecting;
};

void py_frames_plan(const struct py_frames *frames, struct plan_builder *plan);

// False if the copier took no frames, or caught them half linked.
bool py_frames_read(struct py_frames *frames, struct walk *walk);

void py_frames_free(struct py_frames *frames);

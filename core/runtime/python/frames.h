// A thread's Python frames: the plan by which the copier takes them, and their labels.
#pragma once

#include "base/interner.h"
#include "runtime/python/layout.h"
#include "runtime/runtime.h"

// A run is the Python frames that one call of the interpreter's loop executes.
struct py_run {
    size_t end;     // its end in `stack`; it starts where the run before it ends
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

// Returns false if the copier took no frames, or if the sample caught a frame being linked in.
bool py_frames_read(struct py_frames *frames, struct walk *walk);

void py_frames_free(struct py_frames *frames);

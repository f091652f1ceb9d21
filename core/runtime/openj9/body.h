// Finds the compiled body that holds a pc, and the methods that are running at that pc. A body is
// the result of one compilation of a method.
#pragma once

#include "runtime/openj9/method.h"

struct j9_body {
    struct sighting sighting;
    bool is_gone; // something else has been seen in its place
    uint64_t metadata, start, warm_end, cold_start, end;
    uint64_t frame_size; // in bytes, without the return address
    uint64_t flags, atlas, inlined;
    const struct j9_method *method;
    const struct symbol *label; // with nothing inlined and no line

    // These are 0 until they were needed.
    const struct symbol *inclusive_label;
    uint64_t framed_from; // the end of the instruction that allocates the frame
};

// A place that a call returns to.
struct j9_site {
    struct j9_body *body;
    const struct j9_method *caller; // the innermost method, whose bytecode made the call
    int64_t bci;
    uint16_t label_count;
    const struct symbol *labels[]; // innermost first
};

// Both return NULL if no body holds the address. Each result is valid for a sample at `time`.
struct j9_body *j9_body_at(struct j9_vm *vm, uint64_t pc, uint64_t time);
const struct j9_site *j9_site_at(struct j9_vm *vm, uint64_t return_address, uint64_t time);

// Returns the body's own label, with a list of all the methods inlined into it. This is for a pc
// between two calls, where the VM does not record which of them is running.
const struct symbol *j9_body_inclusive_label(struct j9_vm *vm, struct j9_body *body, uint64_t time);

// Whether the frame is in place when the instruction at `pc` is about to run. This misses code that
// lies out of line, such as that which grows the stack.
bool j9_body_is_framed_at(struct j9_vm *vm, struct j9_body *body, uint64_t pc);

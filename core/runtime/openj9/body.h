// Compiled code: from a pc to the body that holds it, and to the methods that are running there.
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
    uint64_t framed_from; // the end of the instruction that makes room for the frame
};

// A place that a call returns to.
struct j9_site {
    struct j9_body *body;
    const struct j9_method *caller; // the innermost method, whose bytecode made the call
    int64_t bci;
    uint16_t label_count;
    const struct symbol *labels[]; // innermost first
};

// NULL if no body holds `pc`. Each result is up to date for a sample at `time`.
struct j9_body *j9_body_at(struct j9_vm *vm, uint64_t pc, uint64_t time);
const struct j9_site *j9_site_at(struct j9_vm *vm, uint64_t return_address, uint64_t time);

// Between two calls, code of any inlined method may run, and the VM has no record of it. This is
// the body's own label, with the list of those methods.
const struct symbol *j9_body_inclusive_label(struct j9_vm *vm, struct j9_body *body, uint64_t time);

// Whether the frame is in place when the instruction at `pc` is about to run. This misses code that
// lies out of line, such as that which grows the stack.
bool j9_body_is_framed_at(struct j9_vm *vm, struct j9_body *body, uint64_t pc);

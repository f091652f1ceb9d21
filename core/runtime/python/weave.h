// Puts a sample's Python frames among its native ones, and takes out the interpreter's plumbing.
#pragma once

#include "runtime/python/frames.h"
#include "runtime/python/roles.h"

#define PY_COLLECTING "[garbage collection]"

struct py_native {
    struct walked_frame frame; // its address is the one to name
    enum py_role role;
    bool is_generated, is_greenlet;
    const struct py_run *run; // the one that it runs, if any
};

// All zeros is an empty one, but for `roles`.
struct py_weaver {
    struct py_roles *roles;
    bool is_stripped;
    VECTOR(struct py_native) natives;
    struct id_map loop_callers; // the places that were seen to call the interpreter's loop
};

void py_weave(struct py_weaver *weaver, const struct py_frames *frames, struct walk *walk);
void py_weaver_free(struct py_weaver *weaver);

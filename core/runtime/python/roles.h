// What each function of the interpreter's own file means to the reader of a profile.
#pragma once

#include "base/id_map.h"
#include "base/interner.h"
#include "runtime/runtime.h"

#define PY_BUILTIN_MARK "[built-in "

enum py_role {
    PY_FOREIGN,  // in another file
    PY_LOOP,     // it runs bytecode
    PY_PLUMBING, // it passes a call on, or has no name
    PY_HELPER,   // it does part of its caller's work, such as adding two numbers
    PY_BUILTIN,  // Python code calls it by name; or it waits for the GIL
    PY_COLLECTOR,
};

// All zeros is an empty one. Its addresses are the file's own, so it serves every process.
struct py_roles {
    struct id_map by_address;
    struct id_map builtins; // the start of a function -> its label
    struct interner labels;
    bool has_builtins;
};

// Sets `label` for a builtin that has no symbol.
enum py_role py_role_at(struct py_roles *roles, const struct runtime_process *process,
                        uint64_t address, const struct symbol **label);

void py_roles_free(struct py_roles *roles);

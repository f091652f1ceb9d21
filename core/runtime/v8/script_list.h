// Checks whether the garbage collector has freed a script.
//
// A freed script looks intact until its memory is reused, but its name and source may by then point
// to another script's. Only the isolate's list of scripts shows that it is dead.
#pragma once

#include "runtime/v8/heap.h"

// Generated code has the address of its isolate's roots in this register.
#define V8_ROOT_REGISTER FOR_THIS_MACHINE(X86_R13, 26)

// True if the list of the isolate at `v8->roots` lacks the script. False where there is no list.
bool v8_script_is_freed(struct v8 *v8, uint64_t script);

// Tells a script that lives from one that the collector has freed.
//
// A freed script stays as it was until its place is taken, but its name and its source may by then
// be another script's. Only its isolate's list of scripts shows that it is dead.
#pragma once

#include "runtime/v8/heap.h"

// Generated code has the address of its isolate's roots in this register.
#define V8_ROOT_REGISTER FOR_THIS_MACHINE(X86_R13, 26)

// True if the list of the isolate at `v8->roots` lacks the script. False where there is no list.
bool v8_script_is_freed(struct v8 *v8, uint64_t script);

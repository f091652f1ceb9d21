// Finds a sample's newest Java frame. The VM's own walker needs a thread that has stopped at a
// place of its choosing, but a sample may fall in the middle of a call, a return or a change of
// stacks.
#pragma once

#include "runtime/openj9/vm.h"
#include "unwind/walk.h"

// Where the native unwinder has got to.
enum j9_place {
    J9_IN_CODE_CACHE,
    J9_IN_GLUE,         // assembler routines between compiled code and the VM's helpers
    J9_IN_INTERPRETER,  // the glue that calls it; the interpreter's own frames have been taken off
    J9_IN_UNKNOWN_CODE, // where it is stuck
};

// Adds all the Java frames, and ends the walk. False if the frame has no Java stack behind it.
// `sampled` has the registers as the thread was interrupted.
bool j9_walk_java(struct j9_vm *vm, struct walk *walk, enum j9_place place,
                  const struct frame *sampled);

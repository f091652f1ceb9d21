// OpenJ9's assembler routines: the interpreter's entry and the glue around the JIT's helpers. They
// swap between the Java and the machine stack and keep the VM's thread in the frame pointer, so
// no caller can be worked out for them. They are the code in its libraries that has no unwind
// table.
#pragma once

#include "base/id_map.h"
#include "unwind/walk.h"

// All zeros is ready for use.
struct openj9_glue {
    struct id_map tables; // by image
};

void openj9_glue_free(struct openj9_glue *glue);
bool openj9_glue_holds(struct openj9_glue *glue, const struct code_region *region);

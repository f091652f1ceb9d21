// Names a method from the runtime's own record of it.
#pragma once

#include "runtime/dotnet/assembly.h"
#include "runtime/dotnet/clr.h"

// The three parts that csharp_name_append takes, and where the method is defined.
struct clr_method {
    struct buffer type, name, signature;
    struct assembly *assembly; // may be NULL for a dynamic method
    uint32_t row;              // 0 for a dynamic method
};

// Appends to the parts.
bool clr_read_method(struct clr *clr, uint64_t method_desc, struct clr_method *method);

// Describes the code at an address, from the process's memory as it is now.
#pragma once

#include "runtime/dotnet/code.h"
#include "runtime/dotnet/method_desc.h"
#include "runtime/dotnet/ready_to_run.h"
#include "unwind/walk.h"

// All zeros is an empty one, and one can be used again and again.
struct clr_code {
    struct symbol symbol; // with a range, and with no pid or times; its texts are in this struct

    struct clr_method method;
    struct clr_body body;   // of JIT code
    struct assembly *image; // of precompiled code, with what follows
    uint64_t base;
    struct precompiled precompiled;
    struct buffer name, file;
};

bool clr_describe(struct clr *clr, const struct clr_section *section, uint64_t pc,
                  struct clr_code *code);

// Precompiled code needs only its file, and so can be named after the process has ended.
bool clr_describe_in_file(struct clr *clr, const struct code_region *region, uint64_t pc,
                          struct clr_code *code);

// Narrows what has just been described to the instruction at `pc`, with its file and line. False
// where those are not known, or not wanted.
bool clr_describe_line(struct clr *clr, uint64_t pc, struct clr_code *code);

void clr_code_free(struct clr_code *code);

// Which method an address of precompiled (ReadyToRun) code belongs to.
#pragma once

#include "runtime/dotnet/assembly.h"

// An image can hold code of other assemblies, and instances over their types.
struct assembly_finder {
    // The loaded assembly with this simple name, or NULL. It stays the finder's.
    struct assembly *(*find)(void *context, const char *name);
    void *context;
};

struct precompiled {
    uint32_t start, end;       // RVAs of the body with its funclets, or of its cold part
    uint32_t function;         // the number of the body's first entry in the table of functions
    uint32_t start_in_method;  // 0, except in a cold part
    struct assembly *assembly; // that defines the method
    uint32_t row;              // of its MethodDef
};

enum precompiled_finding {
    PRECOMPILED_METHOD,
    PRECOMPILED_UNNAMED, // a method whose name cannot be read; only the range is set
    PRECOMPILED_NOTHING, // in no method: a thunk, data, or no ReadyToRun image at all
};

// For a method, appends its type with the type's arguments. assembly_append_method gives the rest.
enum precompiled_finding ready_to_run_find(struct assembly *image, uint32_t rva,
                                           struct assembly_finder finder, struct precompiled *found,
                                           struct buffer *type);

// The IL offset from which the instruction at `rva` was compiled.
bool ready_to_run_find_il(struct assembly *image, const struct precompiled *method, uint32_t rva,
                          uint32_t *il_offset);

// The RVA of a byte of the file that assembly_open_file was given.
bool ready_to_run_rva(const struct assembly *image, uint64_t file_offset, uint32_t *rva);

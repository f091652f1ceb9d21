// Finds the generated code at an address, and the functions that were inlined there.
#pragma once

#include "runtime/v8/positions.h"

enum v8_code_kind {
    V8_OTHER_CODE,
    V8_REGEXP,
    V8_BASELINE,
    V8_MAGLEV,
    V8_TURBOFAN,
};

// The fields that identify a piece of code. While they stay the same, so does the code.
struct v8_code_header {
    uint64_t start, size, kind;
    uint64_t data; // bytecode for baseline code, and what deoptimising needs for optimised code
    uint64_t positions;
};

struct v8_inlined {
    const struct v8_function *function; // NULL if it is not known
    struct v8_position call;
};

struct v8_code {
    uint64_t address; // of the object that holds the instructions
    struct v8_code_header header;
    uint64_t batch; // in which it was last seen
    enum v8_code_kind kind;
    struct v8_bytes positions;
    const struct v8_function *function; // of optimised code
    struct v8_inlined *inlined;
    size_t inlined_count;
    bool was_on_stack; // a sample has shown this code in a frame of its own function
};

struct v8_site {
    struct v8_code *code;
    uint64_t offset;
    const struct v8_function *function; // that the labels were made for, or NULL
    const struct symbol **labels;       // innermost first
    size_t label_count;
};

// What is at `pc` now, which may not be what a sample saw. NULL if that is not code in V8's heap.
struct v8_site *v8_site_at(struct v8 *v8, uint64_t pc);

// Sets the labels of a site in the code of `function`.
void v8_site_label(struct v8 *v8, struct v8_site *site, const struct v8_function *function);

// How a JavaScript function is spelt, whether it comes from the heap or from a perf map.
#pragma once

#include "symbols/jit_name.h"
#include "symbols/span.h"

struct v8_place {
    const char *file;      // NULL if there is no place
    uint32_t line, column; // counted from 1
};

void v8_name_append(struct buffer *name, struct span function, struct v8_place place);

// V8's `struct jit_dialect`.
bool v8_name_parse(struct jit_name *parsed, const char *text, struct jit_name_hints hints);

// V8's tables from an offset in code or bytecode to a place in a script.
#pragma once

#include "runtime/v8/function.h"

struct v8_position {
    uint32_t offset;   // in the script, or V8_NO_POSITION
    uint32_t inlining; // counted from 1; 0 is the compiled function itself
};

struct v8_position v8_position_unpack(uint64_t packed);

// The last entry at or before `offset`.
struct v8_position v8_position_find(const struct v8_layout *layout, struct v8_bytes table,
                                    uint64_t offset);

// These two give an offset in the script, or V8_NO_POSITION.
uint32_t v8_position_in_bytecode(struct v8 *v8, uint64_t bytecode, uint64_t offset);
uint32_t v8_position_in_baseline(struct v8 *v8, uint64_t bytecode, struct v8_bytes sizes,
                                 uint64_t offset);

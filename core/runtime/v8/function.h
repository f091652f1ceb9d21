// Finds the name and script of a frame's function, from the closure in that frame.
//
// The garbage collector moves closures all the time, and frees or moves other objects now and then.
// So a function is identified by its script and its number in that script, never by an address
// alone.
#pragma once

#include "runtime/snapshot.h"
#include "runtime/v8/heap.h"
#include "symbols/symbol.h"

// One function has one of these, for as long as its script stays in place.
struct v8_function {
    const char *name;
    const struct v8_script *script;
    uint32_t line;
    uint64_t script_id, number; // these stay the same when it moves
};

#define V8_NO_POSITION UINT32_MAX

// Adds steps that copy the script id and number of the function in each of the newest frames.
void v8_function_plan(const struct v8_layout *layout, struct plan_builder *builder);

// Each of these gives NULL for anything but a function of a script.

// The function that a SharedFunctionInfo describes now.
const struct v8_function *v8_function_at(struct v8 *v8, struct remote *memory, uint64_t shared);

// The closure's function according to the sample's snapshot. `instant` may be NULL.
const struct v8_function *v8_function_sampled(struct v8 *v8, struct remote *instant,
                                              uint64_t closure);

// The closure's function according to memory now. The closure may have moved since the sample, so
// other evidence must confirm the result.
const struct v8_function *v8_function_presumed(struct v8 *v8, uint64_t closure);

// The function that owns a frame's bytecode. That is the owner found for an earlier frame, if it
// still owns the bytecode, or else the closure's function, if that owns it.
const struct v8_function *v8_function_owning(struct v8 *v8, uint64_t closure, uint64_t bytecode);

// `position` is an offset in the script, which gives the line where lines are wanted.
const struct symbol *v8_function_label(struct v8 *v8, const struct v8_function *function,
                                       struct symbol label, uint32_t position);

// The bytecode that a function's or a baseline code's data is or holds, or 0.
uint64_t v8_bytecode_in(const struct v8 *v8, uint64_t data);

// False if the copier saw the closure, and it was of another function. `instant` may be NULL.
bool v8_function_may_be(const struct v8 *v8, struct remote *instant, uint64_t closure,
                        const struct v8_function *function);

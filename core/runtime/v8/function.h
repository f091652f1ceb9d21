// From the closure in a frame to its function's name and script.
//
// The collector moves closures all the time, and frees or moves anything else now and then. So a
// function is known by its script and its number there, and never by an address alone.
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

// Has the copier take the identities of the newest frames' functions.
void v8_function_plan(const struct v8_layout *layout, struct plan_builder *builder);

// Each of these gives NULL for anything but a function of a script.

// What a SharedFunctionInfo describes now.
const struct v8_function *v8_function_at(struct v8 *v8, struct remote *memory, uint64_t shared);

// What a closure was at the instant of a sample. `instant` may be NULL.
const struct v8_function *v8_function_sampled(struct v8 *v8, struct remote *instant,
                                              uint64_t closure);

// What the memory of a closure leads to now, which something else must confirm.
const struct v8_function *v8_function_presumed(struct v8 *v8, uint64_t closure);

// The function of a frame that has this closure and this bytecode, if the two agree now or if that
// bytecode has had the same owner since an earlier frame.
const struct v8_function *v8_function_owning(struct v8 *v8, uint64_t closure, uint64_t bytecode);

// `position` is an offset in the script, which gives the line where lines are wanted.
const struct symbol *v8_function_label(struct v8 *v8, const struct v8_function *function,
                                       struct symbol label, uint32_t position);

// The bytecode that a function's or a baseline code's data is or holds, or 0.
uint64_t v8_bytecode_in(const struct v8 *v8, uint64_t data);

// False if the copier saw the closure, and it was of another function. `instant` may be NULL.
bool v8_function_may_be(const struct v8 *v8, struct remote *instant, uint64_t closure,
                        const struct v8_function *function);

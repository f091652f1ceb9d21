// Labels the frames of a runtime that ships without symbols, by the kind of work and the caller.
// The rules are the runtime's `unnamed_work`.
#pragma once

#include "profile/profile.h"
#include "runtime/runtime.h"

// Whether the symbol is of code with no name that a runtime may claim.
bool runtime_work_may_be(const struct symbol *symbol);

// The rule for a thread of this name, or NULL.
const struct work_rule *runtime_work_of_thread(const char *name);

// Returns `stack` with a frame for this unnamed code as its leaf.
uint32_t runtime_work_extend(struct profile *profile, uint32_t stack, const struct symbol *code,
                             const struct work_rule *of_thread);

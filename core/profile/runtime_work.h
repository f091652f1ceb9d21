// Names the stripped code of a runtime by what it works on and for whom, by its `unnamed_work`.
#pragma once

#include "profile/profile.h"
#include "runtime/runtime.h"

// Whether the symbol is of code with no name that a runtime may claim.
bool runtime_work_may_be(const struct symbol *symbol);

// The rule for a thread of this name, or NULL.
const struct work_rule *runtime_work_of_thread(const char *name);

// The stack with such code on top.
uint32_t runtime_work_extend(struct profile *profile, uint32_t stack, const struct symbol *code,
                             const struct work_rule *of_thread);

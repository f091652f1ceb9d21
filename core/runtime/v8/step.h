// One step up through generated code or a builtin.
#pragma once

#include "runtime/runtime.h"
#include "runtime/v8/heap.h"

enum step v8_step(struct v8 *v8, struct walk *walk, const struct code_region *region);

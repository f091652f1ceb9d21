// The labels by which every runtime states a gap in a stack.
#pragma once

#include "symbols/symbol.h"

extern const struct symbol LABEL_AMBIGUOUS;      // its code may have been replaced since the sample
extern const struct symbol LABEL_UNKNOWN_CODE;   // generated code that the runtime does not list
extern const struct symbol LABEL_NATIVE_MISSING; // stands for native frames that were skipped

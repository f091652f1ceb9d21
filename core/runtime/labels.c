#include "runtime/labels.h"

const struct symbol LABEL_AMBIGUOUS = {.kind = SYMBOL_UNKNOWN, .name = SYMBOL_AMBIGUOUS};
const struct symbol LABEL_UNKNOWN_CODE = {.kind = SYMBOL_UNKNOWN, .name = SYMBOL_UNKNOWN_JIT_CODE};
const struct symbol LABEL_NATIVE_MISSING = {.kind = SYMBOL_MARKER,
                                            .name = "[native frames missing]"};

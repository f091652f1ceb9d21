// What reports call a Python function.
#pragma once

#include "base/interner.h"
#include "symbols/symbol.h"

#define PY_STANDARD_LIBRARY "Python stdlib"
#define PY_PACKAGES "site-packages/"

// Such as "json.decoder.JSONDecoder.decode". Its texts are kept in `texts`.
struct symbol py_label(struct interner *texts, const char *function, const char *path);

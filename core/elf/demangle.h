// The names that reports show for the symbols that compilers write.
#pragma once

#include <stddef.h>

#include "base/buffer.h"

// The length of a name without the suffixes of its clones: `foo.part.0.cold` is still `foo`.
size_t demangle_length_without_clone(const char *name, size_t size);

// Appends C++ with parameters but no return type, Rust without hashes, and anything else as it is,
// including a name that would take unreasonable time or memory to expand.
void demangle_append(struct buffer *out, const char *name);

// The map from native offsets to IL offsets, which JIT and precompiled code store alike.
#pragma once

#include "unwind/remote.h"

enum bounds_format {
    BOUNDS_IN_NIBBLES, // up to .NET 9
    BOUNDS_IN_BITS,    // .NET 10
};

// Finds the IL offset for a native offset. `address` points to the sizes of the bounds table and of
// the variables table. In JIT code, those follow a byte of flags and the optional parts that the
// flags list. A prologue counts as the start of its method or funclet, and an epilogue as the
// statement before it.
bool bounds_find_il(struct remote *memory, uint64_t address, enum bounds_format format,
                    uint32_t native_offset, uint32_t *il_offset);

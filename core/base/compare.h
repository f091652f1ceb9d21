// The smaller and the larger of two unsigned numbers.
#pragma once

#include <stdint.h>

static inline uint64_t lesser(uint64_t left, uint64_t right) {
    return left < right ? left : right;
}

static inline uint64_t greater(uint64_t left, uint64_t right) {
    return left > right ? left : right;
}

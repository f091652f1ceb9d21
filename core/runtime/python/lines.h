// From a place in a code object's bytecode to its source line.
#pragma once

#include "base/cursor.h"

// `offset` is in bytes, and `minor` the version whose table this is. 0 if it has no line.
uint32_t py_line_at(unsigned minor, struct cursor table, uint32_t first_line, uint64_t offset);

// How people name threads and functions. `*` stands for any text and `?` for one byte; brackets are
// ordinary, because names such as "[unknown]" have them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool pattern_matches(const char *pattern, const char *text);

// The length of a function's name without its parameters and its source line.
size_t pattern_bare_size(const char *name);

// Also without the name's first qualifiers, its parameters or its source line: "add" and "List.add"
// match "shop.cart.List.add(int):12", and "dd" does not.
bool pattern_matches_function(const char *pattern, const char *name);

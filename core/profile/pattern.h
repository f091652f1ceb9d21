// How people name threads and functions. `*` stands for any text and `?` for one byte; brackets are
// ordinary, because names such as "[unknown]" have them.
#pragma once

#include <stdbool.h>

bool pattern_matches(const char *pattern, const char *text);

// Also without the name's first qualifiers, its parameters or its source line: "add" and "List.add"
// match "shop.cart.List.add(int):12", and "dd" does not.
bool pattern_matches_function(const char *pattern, const char *name);

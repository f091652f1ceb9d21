// The parser of .NET's `struct jit_dialect`.
#pragma once

#include "symbols/jit_name.h"

bool dotnet_name_parse(struct jit_name *parsed, const char *text, struct jit_name_hints hints);

// .NET methods as reports show them: System.Collections.Generic.List<int>.Insert(int, T).
#pragma once

#include "base/buffer.h"
#include "symbols/span.h"

// Takes the three as the runtime prints them. Only the last parenthesised list of `signature` is
// read, so it may begin with the result: "instance void  (int32,class System.String)".
void csharp_name_append(struct buffer *out, struct span type, struct span method,
                        struct span signature);

// The parenthesis that opens the last list in `signature`, or NULL.
const char *csharp_name_find_parameters(struct span signature);

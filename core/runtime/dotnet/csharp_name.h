// .NET methods as reports show them: System.Collections.Generic.List<int>.Insert(int, T).
#pragma once

#include "base/buffer.h"
#include "symbols/span.h"

// Takes the three as the runtime prints them, with a signature such as "instance void  (int32)".
// Its result counts only where it is bool, which tells an iterator's MoveNext from an async
// method's. What the compiler made of a method is named after it: "Shop.Api.Price(...) [async]",
// "Shop.Api.Price.lambda#0(int)" and, for a local function, "Shop.Api.Price.Round(int)".
void csharp_name_append(struct buffer *out, struct span type, struct span method,
                        struct span signature);

// The parenthesis that opens the last list in `signature`, or NULL.
const char *csharp_name_find_parameters(struct span signature);

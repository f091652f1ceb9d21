// .NET methods as reports show them: System.Collections.Generic.List<int>.Insert(int, T).
#pragma once

#include "base/buffer.h"
#include "symbols/span.h"

// Takes the type, method and signature as the runtime prints them, with a signature such as
// "instance void (int32)". The return type is used only to distinguish an iterator's MoveNext,
// which returns bool, from an async method's. Code that the compiler generates is named after its
// source method: "Shop.Api.Price(...) [async]", "Shop.Api.Price.lambda#0(int)" and, for a local
// function, "Shop.Api.Price.Round(int)".
void csharp_name_append(struct buffer *out, struct span type, struct span method,
                        struct span signature);

// The parenthesis that opens the last list in `signature`, or NULL.
const char *csharp_name_find_parameters(struct span signature);

// The parser of HotSpot's `struct jit_dialect`.
#pragma once

#include "symbols/jit_name.h"

bool hotspot_name_parse(struct jit_name *parsed, const char *text, struct jit_name_hints hints);

// SYMBOL_VM_STUBS, or NULL for the name of a blob that holds many different stubs.
const char *hotspot_stub_module(const char *name);

// From registers and a copied stack to frames.
#pragma once

#include "runtime/hotspot/jvm.h"
#include "unwind/native.h"

// Fills in the walk's results. `jvm` may be NULL.
void unwind(struct native_unwinder *native, struct jvm *jvm, struct walk *walk);

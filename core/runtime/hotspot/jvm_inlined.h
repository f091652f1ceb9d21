// Lists the methods that were inlined into a compiled one. This is for a pc at which the JVM does
// not record which of them is running.
#pragma once

#include "runtime/hotspot/jvm_blob.h"

// For a symbol's `includes`. It lasts as long as the labels do, and is "" if nothing is inlined.
const char *jvm_inlined_methods(struct jvm *jvm, const struct jvm_blob *blob, uint64_t time);

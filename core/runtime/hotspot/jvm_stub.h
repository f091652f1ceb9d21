// The names of the VM's own generated code.
#pragma once

#include "runtime/hotspot/jvm_blob.h"

// The label of `pc`, in a blob that is no method.
const struct symbol *jvm_stub_label_at(struct jvm *jvm, const struct jvm_blob *blob, uint64_t pc);

// The label "[GROUPNAME]".
const struct symbol *jvm_stub_label(struct jvm *jvm, const char *group, const char *name);

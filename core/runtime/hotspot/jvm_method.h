// From a Method pointer to its name and line numbers.
#pragma once

#include "runtime/hotspot/jvm_state.h"

struct jvm_method {
    struct sighting sighting;
    const char *name, *file;
    uint64_t bytecodes, pool;
    uint32_t bytecode_size;
    bool has_lines;
    const struct symbol *interpreted; // its label without a line, once one was needed
};

// NULL unless `address` holds a method. The result is up to date for a sample at `time`.
struct jvm_method *jvm_method_at(struct jvm *jvm, uint64_t address, uint64_t time);

// `bci` may be -1, for the method's entry.
const struct symbol *jvm_method_label(struct jvm *jvm, const struct jvm_method *method,
                                      enum symbol_kind kind, const char *tier, int64_t bci);

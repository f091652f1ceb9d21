// From a Method pointer to its name and line numbers.
#pragma once

#include "runtime/hotspot/jvm_state.h"

// A bytecode that may be a call.
struct jvm_call {
    uint64_t target; // the method that it always leads to, once that is known
    uint32_t bci, opcode;
};

struct jvm_method {
    struct sighting sighting;
    const char *name, *file, *loaded_from;
    uint64_t bytecodes, pool;
    uint32_t bytecode_size;
    bool has_lines;
    struct jvm_call *calls; // NULL until they were needed; they end with one that has no opcode
    const struct symbol *interpreted; // its label without a line, once one was needed
};

// NULL unless `address` holds a method. The result is up to date for a sample at `time`.
struct jvm_method *jvm_method_at(struct jvm *jvm, uint64_t address, uint64_t time);

// The lasting name of the Klass at this address as it is now, such as "byte[]"; or NULL.
const char *jvm_class_name(struct jvm *jvm, uint64_t class);

void jvm_forget_texts(struct jvm *jvm);

// `bci` may be -1, for the method's entry.
const struct symbol *jvm_method_label(struct jvm *jvm, const struct jvm_method *method,
                                      enum symbol_kind kind, const char *tier, int64_t bci);

// Reads a J9Method: its name, the size of its frame, and what its bytecodes call.
#pragma once

#include "runtime/openj9/vm.h"

struct j9_method {
    struct sighting sighting;
    const char *name, *file;
    const char *selector; // its name and descriptor without the class; interned
    uint64_t bytecodes, rom_class, rom_pool;
    uint32_t bytecode_size, modifiers;
    uint32_t argument_slots;
    uint32_t local_slots;             // with the arguments
    const struct symbol *interpreted; // its label without a line, once one was needed
};

enum {
    J9_NO_BCI = -1
};

// NULL unless `address` holds a method. The result is up to date for a sample at `time`.
struct j9_method *j9_method_at(struct j9_vm *vm, uint64_t address, uint64_t time);

bool j9_method_is_native(const struct j9_method *method);

static inline bool j9_method_holds(const struct j9_method *method, uint64_t pc) {
    return pc - method->bytecodes < method->bytecode_size;
}

const struct symbol *j9_method_label(struct j9_vm *vm, const struct j9_method *method,
                                     enum symbol_kind kind, const char *tier, int64_t bci);

enum j9_call {
    J9_NO_SUCH_CALL,
    J9_NAMED_CALL,
    J9_CALL_TO_ANYTHING, // through a method handle
};

// Whether the bytecode at `bci` is a call that can lead to `callee`. NULL stands for any method.
enum j9_call j9_method_calls(struct j9_vm *vm, const struct j9_method *method, int64_t bci,
                             const struct j9_method *callee);

// 0 where the class file has no line numbers.
uint32_t j9_method_line(struct j9_vm *vm, const struct j9_method *method, int64_t bci);

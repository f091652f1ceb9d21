// What differs between HotSpot's ports: the layout of frames, and the code around them.
#pragma once

#include "runtime/hotspot/jvm_state.h"

// Words from an interpreted frame's pointer, in every port.
enum {
    SLOT_RETURN = 1,
    SLOT_CALLER_FP = 0,
    SLOT_CALLER_SP = -1,
    SLOT_METHOD = -3
};

// A copy of the interpreter's code.
struct interpreter_image {
    const uint8_t *bytes;
    uint64_t start, size;
};

struct jvm_machine {
    // Words from the frame pointer. JDK 9 put the class mirror into the interpreter's frames.
    int call_wrapper_slot, bcp_slot, bcp_slot_before_9;
    uint8_t method_register, bcp_register;
    // The interpreter keeps room for its operands above the stack pointer, and builds a callee's
    // frame in what is left of that room. So a caller's stack pointer may lie below the callee's.
    bool frames_overlap;

    void (*find_exits)(const struct interpreter_image *image, frameless_ranges *ranges);
    // [from, to) are the offsets of one method entry.
    void (*find_entry)(const struct interpreter_image *image, uint64_t from, uint64_t to,
                       frameless_ranges *ranges);
    bool (*return_from_adapter)(struct jvm *jvm, struct walk *walk, uint64_t code_start);
};

extern const struct jvm_machine X86_JVM, ARM64_JVM;

#define NATIVE_JVM FOR_THIS_MACHINE(&X86_JVM, &ARM64_JVM)

// As jvm_resume, for a caller whose stack pointer is in doubt.
bool jvm_resume_from_adapter(struct jvm *jvm, struct walk *walk, const struct frame *caller);

// A thread's registers and copied stack, and one step from a frame to its caller.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "unwind/machine.h"

// Stands for the frame pointer of a thread whose registers could not be had. It is no address.
#define UNKNOWN_FRAME_POINTER UINT64_C(0x8000000000000000)

struct frame {
    uint64_t registers[REGISTER_COUNT];
    bool interrupted; // stopped at any instruction, so maybe half built; otherwise at a call
    // Reached by a frame record, which on arm64 may lie anywhere in its frame. The real stack
    // pointer is then this one or higher.
    bool sp_is_estimate;
};

struct stack_copy {
    const uint8_t *bytes;
    uint64_t start, size;
    bool overrun;  // a read went past its end
    uint64_t used; // how far into it the reads have reached
};

// The caller's stack pointer is a register plus an offset.
struct return_rule {
    int32_t offset;
    int32_t saved_fp; // from the caller's stack pointer; 0 if the register still holds it
    int32_t saved_pc; // the same; 0 if `pc_register` holds the return address
    uint8_t base;     // REGISTER_NONE when there is no rule
    uint8_t pc_register;
    bool assumes_tail_call; // of a jump, which may as well stay within the function
};

// For a frame with the caller's frame pointer and the return address at its top.
static inline struct return_rule frame_record_rule(uint8_t base, int32_t offset) {
    return (struct return_rule){
        .offset = offset, .saved_fp = -2 * WORD, .saved_pc = -WORD, .base = base};
}

#define FRAME_POINTER_RULE frame_record_rule(REGISTER_FP, 2 * WORD)
#define NO_RETURN_RULE ((struct return_rule){.base = REGISTER_NONE})

struct frame frame_from_sample(const uint64_t *sampled);

bool stack_read(struct stack_copy *stack, uint64_t address, uint64_t *word);

// The word `slots` words above `address`.
static inline bool stack_read_slot(struct stack_copy *stack, uint64_t address, int64_t slots,
                                   uint64_t *word) {
    return stack_read(stack, address + (uint64_t)(slots * WORD), word);
}

// Restores a register. An epilogue that has popped it has left its slot behind, below the copy.
bool stack_restore(struct stack_copy *stack, uint64_t slot, uint64_t *value);

// A copy of `frame` that stands at a call, with another pc and stack pointer.
struct frame frame_resumed_at(const struct frame *frame, uint64_t pc, uint64_t sp);

bool frame_return(const struct frame *frame, struct return_rule rule, struct stack_copy *stack,
                  struct frame *caller);

// After a call of its own, a function's link register points into the function. True if the rule
// would take that for the return address of the code in [start, end).
bool frame_link_is_stale(const struct frame *frame, struct return_rule rule, uint64_t start,
                         uint64_t end);

// The frame that a signal interrupted, from that of the code its handler returns to.
bool frame_before_signal(const struct frame *frame, struct stack_copy *stack,
                         struct frame *interrupted);

static inline uint64_t frame_pc(const struct frame *frame) {
    return frame->registers[REGISTER_PC];
}

static inline uint64_t frame_sp(const struct frame *frame) {
    return frame->registers[REGISTER_SP];
}

static inline uint64_t frame_fp(const struct frame *frame) {
    return frame->registers[REGISTER_FP];
}

#include "unwind/frame.h"

enum {
    RED_ZONE = 128,
    // An address further than this beyond the copy is no part of the stack.
    LARGEST_FRAME = 16 << 20,
};

struct frame frame_from_sample(const uint64_t *sampled) {
    // perf's order on x86-64 is ax, bx, cx, dx, si, di, bp, sp, ip, r8 to r15.
    static const uint8_t x86_number[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
    struct frame frame = {.interrupted = true};
    for (int index = 0; index < REGISTER_COUNT; index++)
        frame.registers[HAS_LINK_REGISTER ? index : x86_number[index]] = sampled[index];
    return frame;
}

bool stack_read(struct stack_copy *stack, uint64_t address, uint64_t *word) {
    uint64_t offset = address - stack->start;
    if (offset < stack->size && stack->size - offset >= sizeof *word) {
        memcpy(word, stack->bytes + offset, sizeof *word);
        stack->used = offset > stack->used ? offset : stack->used;
        return true;
    }
    stack->overrun |= offset < stack->size + LARGEST_FRAME;
    return false;
}

bool stack_restore(struct stack_copy *stack, uint64_t slot, uint64_t *value) {
    return (slot < stack->start && stack->start - slot <= RED_ZONE) ||
           stack_read(stack, slot, value);
}

struct frame frame_resumed_at(const struct frame *frame, uint64_t pc, uint64_t sp) {
    struct frame resumed = *frame;
    resumed.registers[REGISTER_PC] = without_signature(pc);
    resumed.registers[REGISTER_SP] = sp;
    resumed.interrupted = resumed.sp_is_estimate = false;
    return resumed;
}

bool frame_return(const struct frame *frame, struct return_rule rule, struct stack_copy *stack,
                  struct frame *caller) {
    if (rule.base == REGISTER_SP && frame->sp_is_estimate) {
        if (!rule.saved_fp || rule.saved_pc != rule.saved_fp + WORD)
            return false;
        rule.base = REGISTER_FP;
        rule.offset = -rule.saved_fp;
    }
    if (rule.base >= REGISTER_COUNT)
        return false;
    uint64_t pc, sp = frame->registers[rule.base] + (uint64_t)(int64_t)rule.offset;
    if (sp < frame_sp(frame) || sp % WORD)
        return false;
    if (rule.saved_pc) {
        if (sp == frame_sp(frame) || !stack_read(stack, sp + (uint64_t)(int64_t)rule.saved_pc, &pc))
            return false;
    } else if (frame->interrupted || rule.pc_register != REGISTER_RETURN) {
        pc = frame->registers[rule.pc_register];
    } else {
        return false;
    }
    *caller = frame_resumed_at(frame, pc, sp);
    return !rule.saved_fp || stack_restore(stack, sp + (uint64_t)(int64_t)rule.saved_fp,
                                           &caller->registers[REGISTER_FP]);
}

bool frame_link_is_stale(const struct frame *frame, struct return_rule rule, uint64_t start,
                         uint64_t end) {
    if (!rule.assumes_tail_call || rule.saved_pc)
        return false;
    uint64_t link = without_signature(frame->registers[rule.pc_register]);
    return link > start && link <= end;
}

bool frame_before_signal(const struct frame *frame, struct stack_copy *stack,
                         struct frame *interrupted) {
    // The kernel's rt_sigframe has the start of a ucontext before the registers. On arm64 it also
    // has a siginfo and the fault address there.
    static const uint8_t x86_slot[] = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16};
    const uint64_t saved = frame_sp(frame) + FOR_THIS_MACHINE(40, 128 + 176 + WORD);
    *interrupted = (struct frame){.interrupted = true};
    for (int number = 0; number < REGISTER_COUNT; number++)
        if (!stack_read_slot(stack, saved, HAS_LINK_REGISTER ? number : x86_slot[number],
                             &interrupted->registers[number]))
            return false;
    return !frame->sp_is_estimate;
}

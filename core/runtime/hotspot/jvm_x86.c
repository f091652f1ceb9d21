// HotSpot on x86-64.
#include "runtime/hotspot/jvm_machine.h"
#include "unwind/instruction.h"

enum {
    LONGEST_EXIT = 12,
    LONGEST_ADAPTER = 1024,
    LARGEST_ARGUMENTS = 4096,
    LEAVE = 0xc9
};

// The offset of `pattern` within [from, to), or `to`.
static uint64_t find_bytes(const struct interpreter_image *image, uint64_t from, uint64_t to,
                           const char *pattern) {
    const uint8_t *found = memmem(image->bytes + from, to - from, pattern, strlen(pattern));
    return found ? (uint64_t)(found - image->bytes) : to;
}

// An entry has the method in rbx and the caller's stack pointer in r13. It takes the return address
// off the stack to make room for the locals, puts it back, and builds the frame.
static void find_entry(const struct interpreter_image *image, uint64_t from, uint64_t to,
                       frameless_ranges *ranges) {
    enum {
        PUSH_PUSH = 2,
        PUSH_PUSH_MOV = 5
    };
    uint64_t start = image->start;
    uint64_t push = find_bytes(image, from, to, "\x50\x55\x48");  // push rax; push rbp; mov rbp,rsp
    uint64_t pop = find_bytes(image, from, push, "\x58\x4c\x8d"); // pop rax; lea r14,…
    vector_push(ranges, (struct frameless_range){start + from, start + pop + (pop < to),
                                                 REGISTER_NONE, X86_R13, BEFORE_FRAME});
    if (push == to)
        return;
    vector_push(ranges, (struct frameless_range){start + pop + 1, start + push + PUSH_PUSH + 1,
                                                 X86_AX, X86_R13, BEFORE_FRAME});
    vector_push(ranges, (struct frameless_range){start + push + PUSH_PUSH_MOV, start + to,
                                                 REGISTER_NONE, X86_R13, BUILDING_FRAME});
}

static bool decode(const struct interpreter_image *image, uint64_t offset,
                   struct instruction *instruction) {
    return offset < image->size &&
           X86_INSTRUCTIONS.decode(image->bytes + offset, image->size - offset, instruction);
}

// A return is: leave; pop the return address; set the stack pointer; a few more; jump. JDK 25
// clears a flag of the thread before the pop.
static void add_exit(const struct interpreter_image *image, uint64_t after_leave,
                     frameless_ranges *ranges) {
    struct instruction pop, move, next;
    uint64_t at_pop = after_leave;
    if (decode(image, at_pop, &next) && next.operation == OPERATION_OTHER)
        at_pop += next.length;
    if (!decode(image, at_pop, &pop) || pop.operation != OPERATION_POP ||
        !decode(image, at_pop + pop.length, &move) || move.operation != OPERATION_SET ||
        move.subject != X86_SP || move.base == REGISTER_NONE || pop.subject == REGISTER_NONE)
        return;
    uint64_t at_move = at_pop + pop.length, after_move = at_move + move.length;
    uint64_t end = after_move;
    for (int count = 0; count < LONGEST_EXIT && decode(image, end, &next); count++) {
        if (next.operation != OPERATION_OTHER && next.operation != OPERATION_BRANCH)
            break;
        end += next.length;
    }
    uint64_t start = image->start;
    vector_push(ranges, (struct frameless_range){start + after_leave, start + at_move,
                                                 REGISTER_NONE, move.base, AFTER_FRAME});
    vector_push(ranges, (struct frameless_range){start + at_move, start + after_move, pop.subject,
                                                 move.base, AFTER_FRAME});
    vector_push(ranges, (struct frameless_range){start + after_move, start + end + 1, pop.subject,
                                                 X86_SP, AFTER_FRAME});
}

static void find_exits(const struct interpreter_image *image, frameless_ranges *ranges) {
    for (uint64_t offset = 0; offset < image->size; offset++)
        if (image->bytes[offset] == LEAVE)
            add_exit(image, offset + 1, ranges);
}

static bool try_adapter_caller(struct jvm *jvm, struct walk *walk, uint64_t pc, uint64_t sp) {
    struct frame caller = frame_resumed_at(&walk->frame, pc, sp);
    return jvm_resume_from_adapter(jvm, walk, &caller);
}

// What the rest of an adapter will do if it takes no branch.
struct adapter_rest {
    bool stores_return_address; // which is in rax until then
    bool notes_sp;              // in r13
    bool jumps_to_callee;
};

static struct adapter_rest read_rest(struct remote *code, uint64_t pc) {
    struct adapter_rest rest = {0};
    struct instruction next;
    bool loads_ax = false;
    for (int count = 0; count < LONGEST_ADAPTER && X86_INSTRUCTIONS.read(code, pc, &next);
         count++) {
        if (instruction_ends_path(&next) || next.operation == OPERATION_CALL) {
            rest.jumps_to_callee = next.operation == OPERATION_JUMP_INDIRECT;
            break;
        }
        bool stores_on_top =
            next.operation == OPERATION_PUSH ||
            (next.operation == OPERATION_STORE && next.base == X86_SP && !next.value);
        if (next.subject == X86_AX && stores_on_top)
            rest.stores_return_address |= !loads_ax;
        else if (next.subject == X86_AX && next.operation != OPERATION_STORE)
            loads_ax = true;
        rest.notes_sp |=
            next.operation == OPERATION_SET && next.subject == X86_R13 && next.base == X86_SP;
        pc += next.length;
    }
    return rest;
}

// Adapters move arguments about with the return address in rax and the old stack pointer in r13.
// What is then on top of the stack may be the return address of an earlier call.
static bool return_from_adapter(struct jvm *jvm, struct walk *walk, uint64_t code_start) {
    (void)code_start;
    uint64_t sp = frame_sp(&walk->frame), saved_sp = walk->frame.registers[X86_R13];
    struct adapter_rest rest = {0};
    if (walk->frame.interrupted)
        rest = read_rest(&jvm->pages->remote, frame_pc(&walk->frame));
    // An adapter from the interpreter also copies arguments through r13.
    bool is_noted = rest.jumps_to_callee && !rest.notes_sp && saved_sp - sp < LARGEST_ARGUMENTS;
    if (rest.jumps_to_callee && rest.stores_return_address)
        return try_adapter_caller(jvm, walk, walk->frame.registers[X86_AX],
                                  is_noted ? saved_sp : sp);

    uint64_t on_top = 0, at_saved_sp = 0;
    stack_read(&walk->stack, sp, &on_top);
    if (is_noted && saved_sp > sp)
        return try_adapter_caller(jvm, walk, on_top, saved_sp);
    // Around its call into the VM, r13 points at the return address.
    return try_adapter_caller(jvm, walk, on_top, sp + WORD) ||
           (stack_read(&walk->stack, saved_sp, &at_saved_sp) &&
            try_adapter_caller(jvm, walk, at_saved_sp, saved_sp + WORD));
}

const struct jvm_machine X86_JVM = {
    .call_wrapper_slot = -6,
    .bcp_slot = -8,
    .bcp_slot_before_9 = -7,
    .method_register = X86_BX,
    .bcp_register = X86_R13,
    .find_exits = find_exits,
    .find_entry = find_entry,
    .return_from_adapter = return_from_adapter,
};

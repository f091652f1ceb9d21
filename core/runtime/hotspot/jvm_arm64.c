// HotSpot on arm64. A callee gets its method in x12, and its caller's stack pointer in x13 or,
// since JDK 20, in x19.
#include "runtime/hotspot/jvm_machine.h"
#include "unwind/instruction.h"

enum {
    METHOD = 12,
    BCP = 22,
    LONGEST_WAY_TO_RESTORE = 6,
    LONGEST_EXIT = 16,
    LONGEST_ADAPTER = 1024,
};

static bool decode(const struct interpreter_image *image, uint64_t offset,
                   struct instruction *instruction) {
    return offset < image->size &&
           ARM64_INSTRUCTIONS.decode(image->bytes + offset, image->size - offset, instruction);
}

static bool copies(const struct instruction *instruction, uint8_t source) {
    return instruction->base == source && !instruction->value &&
           (instruction->operation == OPERATION_SET || instruction->operation == OPERATION_ALIGN);
}

static bool moves_frame_record(const struct instruction *instruction, enum operation operation) {
    return instruction->operation == operation && instruction->base == ARM64_SP &&
           instruction->subject == ARM64_FP && instruction->second == ARM64_LINK;
}

static bool is_sender_register(uint8_t number) {
    return number == 13 || number == 19;
}

// Adds one instruction, to the last range if it is more of the same.
static void cover(frameless_ranges *ranges, uint64_t pc, struct frameless_range range) {
    struct frameless_range *last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;
    range.start = pc;
    range.end = pc + ARM64_LENGTH;
    if (last && last->end == pc && last->stage == range.stage &&
        last->return_register == range.return_register && last->sp_register == range.sp_register)
        last->end = range.end;
    else
        vector_push(ranges, range);
}

// The register that has the caller's stack pointer at `pop`, or REGISTER_NONE if this is no exit.
static uint8_t find_exit_register(const struct interpreter_image *image, uint64_t pop) {
    struct instruction next, last_copy = {.subject = REGISTER_NONE};
    for (uint64_t count = 1; count <= LONGEST_WAY_TO_RESTORE; count++) {
        if (!decode(image, pop + count * ARM64_LENGTH, &next) ||
            instruction_transfers_control(&next))
            break;
        if (next.base >= ARM64_FP || !copies(&next, next.base))
            continue;
        if (next.subject == ARM64_SP)
            return next.base == last_copy.subject ? last_copy.base : next.base;
        last_copy = next;
    }
    return REGISTER_NONE;
}

// A return is: pop the frame record; set the stack pointer from a register; return. A few more
// instructions may come between these.
static void add_exit(const struct interpreter_image *image, uint64_t pop,
                     frameless_ranges *ranges) {
    uint8_t holder = find_exit_register(image, pop);
    if (holder == REGISTER_NONE)
        return;
    cover(ranges, image->start + pop,
          (struct frameless_range){0, 0, REGISTER_NONE, holder, ONLY_FRAME_RECORD});
    struct instruction next;
    uint64_t at = pop + ARM64_LENGTH;
    for (int count = 0; count < LONGEST_EXIT && decode(image, at, &next); count++) {
        cover(ranges, image->start + at,
              (struct frameless_range){0, 0, ARM64_LINK, holder, AFTER_FRAME});
        bool spoils = next.operation != OPERATION_STORE &&
                      (next.subject == holder || next.subject == ARM64_LINK);
        if (spoils || (instruction_transfers_control(&next) && next.operation != OPERATION_BRANCH))
            break;
        if (copies(&next, holder) && next.subject < ARM64_FP)
            holder = next.subject;
        at += ARM64_LENGTH;
    }
}

static void find_exits(const struct interpreter_image *image, frameless_ranges *ranges) {
    struct instruction next;
    for (uint64_t offset = 0; decode(image, offset, &next); offset += ARM64_LENGTH)
        if (moves_frame_record(&next, OPERATION_LOAD) && next.step == 2 * WORD)
            add_exit(image, offset, ranges);
}

// An entry either stores the caller's stack pointer beside a zero, or goes back to it at once.
static uint8_t sender_used_by(const struct instruction *instruction) {
    if (instruction->operation == OPERATION_STORE && instruction->base == ARM64_SP &&
        instruction->subject == REGISTER_NONE && is_sender_register(instruction->second))
        return instruction->second;
    bool restores = instruction->subject == ARM64_SP && copies(instruction, instruction->base);
    return restores && is_sender_register(instruction->base) ? instruction->base : REGISTER_NONE;
}

// An entry fills in most of its frame before it points the frame pointer at it. Those of intrinsics
// build none, and keep the return address in another register while they call out.
static void find_entry(const struct interpreter_image *image, uint64_t from, uint64_t to,
                       frameless_ranges *ranges) {
    struct instruction next;
    uint8_t sender = REGISTER_NONE;
    for (uint64_t at = from; at < to && sender == REGISTER_NONE && decode(image, at, &next);
         at += ARM64_LENGTH)
        sender = sender_used_by(&next);
    if (sender == REGISTER_NONE)
        return;

    const struct frameless_range entered = {0, 0, ARM64_LINK, sender, BEFORE_FRAME};
    struct frameless_range state = entered;
    for (uint64_t at = from; at < to && decode(image, at, &next); at += ARM64_LENGTH) {
        cover(ranges, image->start + at, state);
        if (sender_used_by(&next) == sender && next.operation == OPERATION_STORE)
            return;
        if (sender_used_by(&next) == sender)
            state.sp_register = ARM64_SP;
        else if (copies(&next, ARM64_LINK) && next.subject < ARM64_FP)
            state.return_register = next.subject;
        else if (next.operation == OPERATION_SET && next.subject == ARM64_FP && next.value)
            state.stage = FILLING_FRAME;
        else if (instruction_ends_path(&next) && state.stage == BEFORE_FRAME)
            state = entered;
    }
}

// Adapters run straight through, so the instructions before `pc` show what has happened. They note
// the caller's stack pointer before they move the arguments. Until then they may push a register,
// and build a frame to call the VM.
static struct return_rule adapter_rule(struct remote *code, uint64_t start, uint64_t pc) {
    struct return_rule rule = {.base = ARM64_SP, .pc_register = ARM64_LINK};
    struct instruction last;
    bool is_in_left_frame = false;
    int32_t pushed = 0;
    for (int count = 0; count < LONGEST_ADAPTER && pc > start; count++) {
        pc -= ARM64_LENGTH;
        if (!ARM64_INSTRUCTIONS.read(code, pc, &last))
            return NO_RETURN_RULE;
        if (is_in_left_frame || moves_frame_record(&last, OPERATION_LOAD)) {
            is_in_left_frame = !moves_frame_record(&last, OPERATION_STORE);
        } else if (last.operation == OPERATION_JUMP_INDIRECT) {
            break; // the end of the adapter before
        } else if (copies(&last, ARM64_SP) && is_sender_register(last.subject)) {
            return (struct return_rule){.base = last.subject, .pc_register = ARM64_LINK};
        } else if (copies(&last, ARM64_SP) && last.subject == ARM64_FP) {
            rule.base = ARM64_FP;
        } else if (moves_frame_record(&last, OPERATION_STORE)) {
            rule = frame_record_rule(rule.base, 2 * WORD);
            pushed = 0;
        } else if (last.base == ARM64_SP) {
            pushed -= last.step;
        }
    }
    rule.offset += pushed;
    rule.saved_fp -= rule.saved_fp ? pushed : 0;
    rule.saved_pc -= rule.saved_pc ? pushed : 0;
    return rule;
}

static bool return_from_adapter(struct jvm *jvm, struct walk *walk, uint64_t code_start) {
    struct return_rule rule = adapter_rule(&jvm->pages->remote, code_start, frame_pc(&walk->frame));
    struct frame caller;
    return frame_return(&walk->frame, rule, &walk->stack, &caller) &&
           jvm_resume_from_adapter(jvm, walk, &caller);
}

const struct jvm_machine ARM64_JVM = {
    .call_wrapper_slot = -8,
    .bcp_slot = -9,
    .bcp_slot_before_9 = -7,
    .method_register = METHOD,
    .bcp_register = BCP,
    .frames_overlap = true,
    .find_exits = find_exits,
    .find_entry = find_entry,
    .return_from_adapter = return_from_adapter,
};

// A stack is full of stale frame records, so the first words that look like one cannot be trusted.
// The function's prologue shows where its own record is.
#include "unwind/lost_frame_pointer.h"

#include "unwind/instruction.h"

enum {
    MOST_INSTRUCTIONS = 200,
    MOST_PUSHED_ARGUMENTS = 4 * WORD,
    LARGEST_ALLOCATION = 1 << 20,
    DIRECT_CALL = 0xe8,
};

// How far the stack pointer lies below the frame record once the frame is built; -1 if no record is
// made before the pc. A function that sizes its frame as it runs makes it larger.
static int64_t measure_frame(struct remote *code, uint64_t start, uint64_t pc) {
    int64_t size = -1;
    struct instruction each;
    for (int count = 0; count < MOST_INSTRUCTIONS && start < pc; count++, start += each.length) {
        if (!X86_INSTRUCTIONS.read(code, start, &each))
            return -1;
        bool is_from_sp = each.operation == OPERATION_SET && each.base == X86_SP;
        if (size < 0)
            size = is_from_sp && each.subject == X86_FP && !each.value ? 0 : -1;
        else if (instruction_transfers_control(&each))
            break;
        else if (each.operation == OPERATION_PUSH)
            size += WORD;
        else if (is_from_sp && each.subject == X86_SP && each.value < 0)
            size -= each.value;
    }
    return size;
}

static bool calls_directly(struct remote *code, uint64_t return_address, uint64_t function) {
    uint8_t call[5];
    int32_t distance;
    if (!remote_read(code, return_address - sizeof call, call, sizeof call))
        return false;
    memcpy(&distance, call + 1, sizeof distance);
    return call[0] == DIRECT_CALL && return_address + (uint64_t)(int64_t)distance == function;
}

void find_lost_frame_pointer(struct walk *walk, uint64_t start) {
    int64_t size = measure_frame(walk->memory, start, frame_pc(&walk->frame));
    uint64_t least = frame_sp(&walk->frame) + (uint64_t)size, address;
    struct code_region region;
    for (uint64_t extra = 0; size >= 0 && extra <= LARGEST_ALLOCATION; extra += WORD) {
        if (!stack_read_slot(&walk->stack, least + extra, 1, &address))
            return;
        if (!walk->find_code(walk->context, address - 1, &region))
            continue;
        // Far from the expected place, accept only a direct call of this function.
        if (extra <= MOST_PUSHED_ARGUMENTS ? instruction_before_is_call(walk->memory, address)
                                           : calls_directly(walk->memory, address, start)) {
            walk->frame.registers[REGISTER_FP] = least + extra;
            return;
        }
    }
}

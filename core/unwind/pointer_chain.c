#include "unwind/pointer_chain.h"

#include "unwind/native.h"

static const struct symbol SKIPPED = {.kind = SYMBOL_MARKER, .name = "[skipped frames]"};

// Returns false when the stack ends with this frame, or before it.
static bool add(struct walk *walk, uint64_t address, bool follows_gap, struct code_region *region) {
    bool is_code = walk->find_code(walk->context, address, region);
    // This is no return address but some of the target's data, which must not be stored.
    if (!is_code && walk->frames.count) {
        walk->ending = "[broken: no frame pointer]";
        return false;
    }
    if (!is_code)
        *region = (struct code_region){0};
    if (follows_gap)
        walk_add_label(walk, &SKIPPED);
    vector_push(&walk->frames, (struct walked_frame){.address = address});
    bool must_stop = walk->stop_at_jit && !region->image;
    walk->has_gap |= must_stop || follows_gap;
    return !must_stop;
}

static bool add_link(struct walk *walk, const uint64_t *chain, size_t count, uint64_t link) {
    struct code_region region;
    walk->frame = (struct frame){.interrupted = true};
    walk->frame.registers[REGISTER_RETURN] = link;
    walk->frame.registers[REGISTER_PC] = chain[0];
    return !native_link_is_skipped(walk, count > 1 ? chain[1] : 0) ||
           add(walk, link, false, &region);
}

// Unwinds the top of the stack up to the function whose record the frame pointer points at.
static bool add_frameless(struct walk *walk, bool *has_gap) {
    uint64_t followed = frame_fp(&walk->frame);
    struct code_region region;
    enum skipped_caller caller = native_step_if_frameless(walk);
    // Each frame takes a word of the copy, unless its table is damaged.
    for (uint64_t left = walk->stack.size / WORD; left && caller == CALLER_FOUND; left--) {
        if (!add(walk, frame_pc(&walk->frame), false, &region))
            return false;
        caller = native_step_if_frameless(walk);
    }
    *has_gap = caller != CALLER_IN_CHAIN;
    if (frame_fp(&walk->frame) == followed)
        return true;
    // A function had something else in that register, so the kernel's chain is worthless.
    walk->ending = "[broken: no frame pointer]";
    return false;
}

// A runtime checks the links of its own code itself.
static bool is_a_runtimes(struct walk *walk, uint64_t address) {
    struct return_rule rule;
    return walk->find_rule && walk->find_rule(walk->context, address, &rule);
}

void pointer_chain_follow(struct walk *walk, const uint64_t *chain, size_t count,
                          const uint64_t *registers, const uint8_t *top, size_t top_size) {
    struct code_region region;
    bool has_gap = false, goes_on = add(walk, chain[0], false, &region);
    if (goes_on && registers && HAS_LINK_REGISTER) {
        goes_on = add_link(walk, chain, count, without_signature(registers[0]));
    } else if (goes_on && registers) {
        walk->frame = frame_from_sample(registers);
        walk->stack = (struct stack_copy){top, frame_sp(&walk->frame), top_size, false, 0};
        goes_on = add_frameless(walk, &has_gap);
    }
    for (size_t index = 1; goes_on && index < count; index++) {
        goes_on = add(walk, chain[index], has_gap, &region);
        has_gap = goes_on && registers && index + 1 < count &&
                  !is_a_runtimes(walk, chain[index] - 1) && native_calls_frameless(&region);
    }
}

// The frames are those of runtime/oti/j9nonbuilder.h, and the way from each to the next is in
// runtime/vm/swalk.c and runtime/codert_vm/jswalk.c.
#include "runtime/openj9/frames.h"
#include "runtime/labels.h"

enum {
    TAGS = 3,
    LINK_TO_NOTHING = 2, // in place of the caller's arguments, in a stack's first frame
    MOST_STEPS = 1 << 17,
    MOST_SLOTS_SEARCHED = 512,
    LARGEST_FRAME = 1 << 20,
    MOST_ENTRIES_TRIED = 8,

    // A special frame's flags say whether compiled code made it.
    RESOLVES = 0x80000,
    CALLED_BY_COMPILED = 0x10000000,
    CALLS_JNI = 0x20000000,
    NATIVE_CALLED_BY_COMPILED = 0x40000000,
};

const struct symbol J9_UNKNOWN_INTERPRETED = {.kind = SYMBOL_UNKNOWN,
                                              .name = "[unknown interpreted method]"};

// The shape of each type of special frame. `slots` counts up to the frame's base, which is the last
// slot of its link to the caller.
static const struct special_frame {
    uint8_t slots, flags_slot;
    bool has_method;
} SPECIAL_FRAMES[J9_SPECIAL_PCS] = {
    [1] = {4, 0, false},
    [2] = {5, 1, true},
    [3] = {5, 1, true},
    [J9_RESOLVE_FRAME] = {5, 1, false},
    [7] = {5, 1, true},
    [8] = {7, 3, false},
    [J9_JNI_CALL_FRAME] = {5, 1, true},
};

bool j9_read_slot(struct j9_walk *java, uint64_t address, uint64_t *word) {
    struct walk *walk = java->walk;
    if (java->is_exact && address - walk->stack.start >= walk->stack.size)
        return remote_read_pointer(walk->instant, address, word);
    return stack_read(&walk->stack, address, word);
}

uint64_t j9_read_state(const struct j9_walk *java, uint64_t address) {
    uint64_t word;
    struct remote *memory = java->is_exact ? java->walk->instant : java->vm->pages;
    return java->thread && remote_read_pointer(memory, address, &word) ? word : 0;
}

bool j9_is_in_code_cache(struct j9_vm *vm, const struct walk *walk, uint64_t pc) {
    struct code_region region;
    if (j9_code_table_of(vm, pc))
        return true;
    if (!walk->find_code(walk->context, pc, &region) || region.image)
        return false;
    j9_vm_look_for_code(vm);
    return j9_code_table_of(vm, pc) != NULL;
}

static bool is_return_from_compiled(struct j9_walk *java, uint64_t pc) {
    if (!java->vm->return_points[0])
        j9_vm_look_for_code(java->vm);
    return j9_is_return_point(java->vm, pc);
}

// Checks the callee against the bytecode that is supposed to have called it. A mismatch shows a
// wrong guess, or compiled code that was replaced after the sample.
static bool accept_caller(struct j9_walk *java, const struct j9_method *caller, int64_t bci) {
    if (!java->callee || !(java->is_guess || java->first_doubted))
        return true;
    enum j9_call call = j9_method_calls(java->vm, caller, bci, java->callee);
    bool agrees = call == J9_NAMED_CALL || (call == J9_CALL_TO_ANYTHING && !java->is_far_fetched);
    if (!agrees && java->is_guess)
        return false;
    if (!agrees) {
        java->walk->frames.count = java->first_doubted - 1;
        walk_add_label(java->walk, &LABEL_AMBIGUOUS);
    }
    java->is_guess = false;
    java->first_doubted = 0;
    return true;
}

// Adds the frames of compiled code. If a class was unloaded since the sample, a similar method of
// another class may have taken this address. If code was only recompiled, any method may have, and
// the check against the caller's bytecode will show that.
static void add_body(struct j9_walk *java, const struct j9_body *body,
                     const struct symbol *const *labels, size_t count) {
    struct walk *walk = java->walk;
    const struct j9_method *callee = java->callee;
    java->callee = body->method;
    // The caller's bytecode vouches only for the body's own method, not for what it has inlined.
    bool names_others = count > 1 || labels[0]->includes;
    uint64_t unloaded = java->vm->classes.since;
    if (!sighting_is_certain(&body->method->sighting, unloaded, walk->time) ||
        (names_others && !sighting_is_certain(&body->sighting, unloaded, walk->time))) {
        walk_add_label(walk, &LABEL_AMBIGUOUS);
        return;
    }
    // A native method has a special frame as well as the compiled code that calls its function.
    // Skip the second label, so that the method appears once.
    size_t first = callee && j9_method_is_native(callee) && labels[0]->name == callee->name;
    if (!sighting_is_certain(&body->sighting, java->vm->code.since, walk->time) && first < count)
        java->first_doubted = walk->frames.count + 1;
    for (size_t index = first; index < count; index++)
        walk_add_label(walk, labels[index]);
}

void j9_add_running_body(struct j9_walk *java, struct j9_body *body) {
    const struct symbol *label = j9_body_inclusive_label(java->vm, body, java->walk->time);
    add_body(java, body, &label, 1);
}

void j9_add_interpreted(struct j9_walk *java, struct j9_method *method, int64_t bci) {
    struct j9_vm *vm = java->vm;
    java->callee = method;
    const char *tier = j9_method_is_native(method) ? "native" : NULL;
    if (vm->wants_lines || !method->interpreted)
        method->interpreted = j9_method_label(vm, method, SYMBOL_INTERPRETED, tier, bci);
    bool is_certain = sighting_is_certain(&method->sighting, vm->classes.since, java->walk->time);
    walk_add_label(java->walk, is_certain ? method->interpreted : &LABEL_AMBIGUOUS);
}

// Whether `pc` is at the call bytecode at `call`, or just after it.
static bool is_at(uint64_t pc, uint64_t call) {
    return call && (pc == call || pc == call + 3);
}

bool j9_is_call_in(const struct j9_vm *vm, const struct j9_frame *frame) {
    return !frame->is_compiled && is_at(frame->pc, vm->call_in_pc);
}

static bool read_link(struct j9_walk *java, uint64_t base, uint64_t arguments,
                      struct j9_frame *caller) {
    *caller = (struct j9_frame){.sp = arguments + WORD};
    if (!j9_read_slot(java, base - 2 * WORD, &caller->method) ||
        !j9_read_slot(java, base - WORD, &caller->pc) ||
        !j9_read_slot(java, base, &caller->arguments))
        return false;
    caller->arguments &= ~(uint64_t)TAGS;
    return caller->arguments > base && caller->arguments - base < LARGEST_FRAME;
}

static bool has_j2i_flag(struct j9_walk *java, uint64_t base) {
    uint64_t flags;
    return j9_read_slot(java, base - 3 * WORD, &flags) && flags == CALLED_BY_COMPILED;
}

// Finds the caller of the interpreted frame with this base. If the caller is compiled code, the
// frame is a J2I frame, and starts with the saved state of the previous interpreter.
static bool leave_by_base(struct j9_walk *java, uint64_t base, uint64_t arguments,
                          struct j9_frame *caller) {
    const struct j9_layout *layout = &java->vm->layout;
    if (!read_link(java, base, arguments, caller))
        return false;
    if (!has_j2i_flag(java, base))
        return true;
    if (!j9_is_in_code_cache(java->vm, java->walk, caller->pc) &&
        !is_return_from_compiled(java, caller->pc))
        return true;
    // A J2I frame that has returned stays in memory, so check that this is the thread's newest.
    if (java->is_exact && !java->has_left_interpreter &&
        base != j9_read_state(java, java->thread + layout->thread.j2i_frame) &&
        caller->pc != j9_read_state(java, java->thread + layout->thread.float_temp))
        return false;
    java->has_left_interpreter = true;
    java->saved_state = base + WORD - layout->j2i_frame_size;
    *caller = (struct j9_frame){.is_compiled = true, .pc = caller->pc, .sp = caller->arguments};
    return true;
}

bool j9_leave_interpreted(struct j9_walk *java, const struct j9_method *method, uint64_t arguments,
                          struct j9_frame *caller) {
    return leave_by_base(java, arguments - method->local_slots * (uint64_t)WORD, arguments, caller);
}

// Whether `address` is the end of a J2I frame's saved state. That state and the pointer after it
// look just like a link to a caller.
static bool ends_saved_state(struct j9_walk *java, uint64_t address) {
    return has_j2i_flag(java, address - 5 * WORD + java->vm->layout.j2i_frame_size);
}

// Whether the frame stands at a call that can lead to `callee`. C can have called anything.
static bool may_have_called(const struct j9_walk *java, const struct j9_frame *frame,
                            const struct j9_method *callee) {
    struct j9_vm *vm = java->vm;
    if (frame->is_compiled) {
        const struct j9_site *site = j9_site_at(vm, frame->pc, java->walk->time);
        return !callee || (site && j9_method_calls(vm, site->caller, site->bci, callee));
    }
    const struct j9_method *method = NULL;
    if (frame->pc >= J9_SPECIAL_PCS)
        method = j9_method_at(vm, frame->method, java->walk->time);
    if (j9_is_call_in(vm, frame))
        return true;
    return method && j9_method_calls(vm, method, (int64_t)(frame->pc - method->bytecodes), callee);
}

uint64_t j9_find_link(struct j9_walk *java, uint64_t address, int64_t stride,
                      struct j9_frame *caller) {
    for (int count = 0; count < MOST_SLOTS_SEARCHED; count++, address += (uint64_t)stride)
        if (!ends_saved_state(java, address) && leave_by_base(java, address, address, caller) &&
            may_have_called(java, caller, NULL))
            return address;
    return 0;
}

bool j9_read_saved_state(const struct j9_walk *java, uint64_t address, struct j9_frame *frame) {
    *frame = (struct j9_frame){.sp = j9_read_state(java, address) & ~(uint64_t)TAGS,
                               .arguments = j9_read_state(java, address + WORD),
                               .method = j9_read_state(java, address + 2 * WORD),
                               .pc = j9_read_state(java, address + 3 * WORD)};
    return frame->pc != 0;
}

// Whether the interpreter's `caller` lies just above the callee's arguments, which start at `sp`.
// The interpreter may have moved the arguments down by one slot.
static bool fits_above(const struct j9_walk *java, uint64_t sp, const struct j9_frame *caller) {
    uint64_t slots = (caller->sp - sp) / WORD;
    if (!java->callee)
        return slots <= UINT8_MAX + 1;
    return slots == java->callee->argument_slots || slots == java->callee->argument_slots + 1;
}

// Returns the method that is in this frame now, if it was also there at the sample. That is assumed
// if it calls the sample's callee, and is called by the sample's caller.
static struct j9_method *still_running(const struct j9_walk *java, const struct j9_frame *now,
                                       uint64_t base, const struct j9_frame *caller) {
    struct j9_method *method = j9_method_at(java->vm, now->method, java->walk->time);
    if (!method || now->arguments - method->local_slots * (uint64_t)WORD != base ||
        !may_have_called(java, caller, method))
        return NULL;
    bool calls = may_have_called(java, now, java->callee);
    for (uint32_t bci = 0; !calls && bci < method->bytecode_size && bci <= UINT16_MAX; bci++)
        calls = j9_method_calls(java->vm, method, bci, java->callee);
    return calls ? method : NULL;
}

// Steps to an interpreted caller when the sample has no snapshot. The stack copy holds the frame
// but not its method, so the method is taken from the live thread if it is still running there.
static bool recall_interpreter(struct j9_walk *java, uint64_t sp, struct j9_frame *caller) {
    uint64_t base = j9_find_link(java, sp + 2 * WORD, WORD, caller), entry = java->entry;
    struct j9_method *method = NULL;
    for (int count = 0; entry && !method && count < MOST_ENTRIES_TRIED; count++) {
        struct j9_frame now;
        if (!j9_read_saved_state(java, entry + J9_ENTRY_CALLER, &now))
            break;
        if (j9_is_call_in(java->vm, &now) && fits_above(java, sp, &now)) {
            *caller = now;
            return true;
        }
        method = base ? still_running(java, &now, base, caller) : NULL;
        entry = j9_read_state(java, entry + J9_ENTRY_OLDER);
    }
    if (!base || (!method && java->is_guess))
        return false;
    java->callee = NULL;
    java->is_guess = false;
    java->first_doubted = 0;
    if (method)
        j9_add_interpreted(java, method, J9_NO_BCI);
    else
        walk_add_label(java->walk, &J9_UNKNOWN_INTERPRETED);
    return true;
}

// Reads the interpreted caller from the thread's newest entry, or else from the one before. While C
// enters or leaves Java, the thread has one entry more than its stack shows.
static bool read_entry(struct j9_walk *java, uint64_t sp, struct j9_frame *caller) {
    if (j9_read_saved_state(java, java->entry + J9_ENTRY_CALLER, caller) &&
        fits_above(java, sp, caller))
        return true;
    java->entry = j9_read_state(java, java->entry + J9_ENTRY_OLDER);
    return j9_read_saved_state(java, java->entry + J9_ENTRY_CALLER, caller) &&
           fits_above(java, sp, caller);
}

// Steps from compiled code to the interpreter that called it. The interpreter's state is in a J2I
// frame that the walk has passed. If the walk has passed none, the state is in the thread's entry.
static bool return_to_interpreter(struct j9_walk *java, struct j9_frame *frame) {
    uint64_t sp = frame->sp, saved = java->saved_state;
    java->saved_state = 0;
    if (!saved && !java->is_exact)
        return recall_interpreter(java, sp, frame);
    if (!saved)
        return read_entry(java, sp, frame);
    *frame = (struct j9_frame){0};
    bool is_read = j9_read_slot(java, saved, &frame->sp) &&
                   j9_read_slot(java, saved + WORD, &frame->arguments) &&
                   j9_read_slot(java, saved + 2 * WORD, &frame->method) &&
                   j9_read_slot(java, saved + 3 * WORD, &frame->pc);
    frame->sp &= ~(uint64_t)TAGS;
    return is_read && fits_above(java, sp, frame);
}

static bool step_compiled(struct j9_walk *java, struct j9_frame *frame) {
    if (!j9_is_in_code_cache(java->vm, java->walk, frame->pc - 1))
        return is_return_from_compiled(java, frame->pc) && return_to_interpreter(java, frame);
    const struct j9_site *site = j9_site_at(java->vm, frame->pc, java->walk->time);
    if (!site || !accept_caller(java, site->caller, site->bci))
        return false;
    // A call during which the garbage collector cannot run has no stack map. The lookup then finds
    // the map of an earlier call, whose inlined methods would be wrong.
    const struct j9_method *callee = java->callee;
    if (java->is_call_unmapped ||
        (callee && j9_method_is_native(callee) && callee != site->caller &&
         !j9_method_calls(java->vm, site->caller, site->bci, callee)))
        j9_add_running_body(java, site->body);
    else
        add_body(java, site->body, site->labels, site->label_count);
    java->is_call_unmapped = false;
    frame->sp += site->body->frame_size + WORD;
    return j9_read_slot(java, frame->sp - WORD, &frame->pc);
}

static bool step_interpreted(struct j9_walk *java, struct j9_frame *frame) {
    // A method handle's frame may be in place without ever having run.
    bool is_placeholder = is_at(frame->pc, java->vm->placeholder_pc);
    struct j9_method *method = j9_method_at(java->vm, frame->method, java->walk->time);
    if (method && !is_placeholder && !j9_method_holds(method, frame->pc)) {
        method->sighting.epoch = 0; // an agent may have given it new bytecodes
        method = j9_method_at(java->vm, frame->method, java->walk->time);
    }
    if (!method)
        return false;
    int64_t bci = is_placeholder ? J9_NO_BCI : (int64_t)(frame->pc - method->bytecodes);
    if (!is_placeholder &&
        (!j9_method_holds(method, frame->pc) || !accept_caller(java, method, bci)))
        return false;
    j9_add_interpreted(java, method, bci);
    return j9_leave_interpreted(java, method, frame->arguments, frame);
}

// What the code between a compiled method and the VM's helper has pushed, by the kind of helper.
static uint64_t slots_pushed_to_resolve(uint64_t kind) {
    static const uint8_t x86[] = {[1] = 1, [2] = 1, [3] = 35, [4] = 6, [5] = 6, [6] = 6, [9] = 13};
    static const uint8_t arm64[] = {[3] = 29, [4] = 8, [5] = 8, [6] = 8, [9] = 11};
    return kind < sizeof x86 ? (HAS_LINK_REGISTER ? arm64 : x86)[kind] : 0;
}

static bool leave_resolve_frame(struct j9_walk *java, uint64_t flags, struct j9_frame *frame) {
    enum {
        GROWS_STACK = 7,
        CATCHES = 17
    };
    uint64_t kind = flags >> 20 & 0x1f;
    frame->sp += slots_pushed_to_resolve(kind) * WORD;
    if (kind == CATCHES)
        frame->pc++; // it is the handler's first instruction, and lookups expect a return address
    if (kind != GROWS_STACK)
        return true;
    struct j9_body *body = j9_body_at(java->vm, frame->pc, java->walk->time);
    if (!body)
        return false;
    add_body(java, body, &body->label, 1);
    frame->sp += WORD;
    return j9_read_slot(java, frame->sp - WORD, &frame->pc);
}

static bool step_special(struct j9_walk *java, struct j9_frame *frame) {
    struct special_frame shape = SPECIAL_FRAMES[frame->pc];
    uint64_t start = frame->sp + frame->method, base = start + (shape.slots - 1U) * (uint64_t)WORD;
    uint64_t flags, address = 0, arguments = frame->arguments;
    bool is_resolve = frame->pc == J9_RESOLVE_FRAME, is_jni_call = frame->pc == J9_JNI_CALL_FRAME;
    if (!shape.slots || !j9_read_slot(java, start + shape.flags_slot * (uint64_t)WORD, &flags))
        return false;
    if (flags > UINT32_MAX || is_resolve != !!(flags & RESOLVES) ||
        is_jni_call != !!(flags & CALLS_JNI))
        return false;
    if (shape.has_method && !j9_read_slot(java, start, &address))
        return false;
    struct j9_method *method = j9_method_at(java->vm, address, java->walk->time);
    if (address && !method)
        return false;
    java->callee = NULL;
    java->first_doubted = 0;
    if (method)
        j9_add_interpreted(java, method, J9_NO_BCI);

    struct j9_frame link;
    bool is_linked = read_link(java, base, arguments, &link);
    *frame = link;
    if (!(flags & (RESOLVES | CALLS_JNI | NATIVE_CALLED_BY_COMPILED))) {
        if (link.pc)
            return is_linked;
        uint64_t last;
        return j9_read_slot(java, base, &last) && last == LINK_TO_NOTHING;
    }
    *frame = (struct j9_frame){.is_compiled = true,
                               .pc = is_resolve ? link.pc : link.method,
                               .sp = is_jni_call ? base + WORD : link.arguments};
    if (is_resolve)
        return frame->sp == base + WORD && leave_resolve_frame(java, flags, frame);
    return is_jni_call ? !link.arguments : is_linked;
}

static bool step_call_in(struct j9_walk *java, struct j9_frame *frame) {
    if (java->is_exact)
        java->entry = j9_read_state(java, java->entry + J9_ENTRY_OLDER);
    java->saved_state = 0;
    java->callee = NULL;
    java->is_guess = false;
    java->first_doubted = 0;
    return read_link(java, frame->arguments, frame->arguments, frame);
}

static bool step(struct j9_walk *java, struct j9_frame *frame) {
    if (frame->is_compiled)
        return step_compiled(java, frame);
    java->is_call_unmapped = false;
    if (frame->pc < J9_SPECIAL_PCS)
        return step_special(java, frame);
    if (j9_is_call_in(java->vm, frame))
        return step_call_in(java, frame);
    return step_interpreted(java, frame);
}

bool j9_follow(struct j9_walk *java, struct j9_frame frame) {
    for (; java->steps < MOST_STEPS && java->walk->frames.count < MOST_STEPS; java->steps++) {
        // Only the frame that a thread starts with, which is special, links to nothing.
        bool is_special = !frame.is_compiled && frame.pc < J9_SPECIAL_PCS;
        if (!step(java, &frame))
            return false;
        if (is_special && !frame.is_compiled && !frame.pc)
            return true;
    }
    return false;
}

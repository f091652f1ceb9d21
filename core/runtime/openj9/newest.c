// Each from_* function tries the states that a thread can be in at one kind of place, the likeliest
// first. A guess is accepted if the frames that follow from it are correctly linked.
#include "runtime/openj9/newest.h"

#include "runtime/labels.h"
#include "runtime/openj9/frames.h"
#include "runtime/openj9/threads.h"

enum {
    JAVA_SP = FOR_THIS_MACHINE(X86_SP, 20),
    JAVA_THREAD = FOR_THIS_MACHINE(X86_FP, 19),
    RETURN_SLOT = FOR_THIS_MACHINE(WORD, 0), // what a call pushes

    CONVINCING_STEPS = 6, // a walk that breaks after so many began at the right place
    MOST_PUSHED = 48 * WORD,
    RETURN_POINT_SIZE = 64,
    X86_CALL = 0xe8,
    ARM64_CALL = 0x25,
    MOST_OUTGOING = 4096, // bytes on the C stack between the glue's frame and the function it calls
};

static const struct symbol INTERPRETER = {
    .kind = SYMBOL_STUB, .name = "[Interpreter]", .module = SYMBOL_VM_STUBS};
static const struct symbol STUB = {.kind = SYMBOL_STUB, .name = "[JIT thunk or trampoline]"};
static const char JAVA_GAP[] = "[Java frames missing]";

// Follows a guess, and removes the frames from `first` on if it was wrong.
static bool follow(struct j9_walk java, size_t first, struct j9_frame frame) {
    struct walk *walk = java.walk;
    walk->stack.overrun = false;
    walk->rooted = j9_follow(&java, frame);
    if (walk->rooted)
        return true;
    bool is_convincing = java.steps >= CONVINCING_STEPS && !java.is_far_fetched;
    bool ran_out_of_stack = walk->stack.overrun && !java.is_guess && java.steps;
    if (is_convincing || ran_out_of_stack) {
        walk_break(walk, "[broken: Java frame]");
        return true;
    }
    walk->frames.count = first;
    return false;
}

static bool guess(struct j9_walk java, struct j9_frame frame) {
    java.is_guess = true;
    java.is_call_unmapped = !java.callee;
    return follow(java, java.walk->frames.count, frame);
}

// For a return address that the thread keeps long after it was used.
static bool guess_if_fresh(struct j9_walk java, struct j9_frame frame) {
    java.is_far_fetched = true;
    return guess(java, frame);
}

static struct j9_frame compiled(uint64_t pc, uint64_t sp) {
    return (struct j9_frame){.is_compiled = true, .pc = pc, .sp = sp};
}

// The frame that the address in this slot returns to.
static struct j9_frame returned_to(struct j9_walk *java, uint64_t slot) {
    uint64_t pc = 0;
    j9_read_slot(java, slot, &pc);
    return compiled(pc, slot + WORD);
}

// Whether the call that returns here goes straight to something other than a compiled method.
static bool follows_call_to_helper(const struct j9_walk *java, uint64_t pc) {
    if (!j9_is_in_code_cache(java->vm, java->walk, pc))
        return false;
    struct reader reader = j9_reader(java->vm);
    uint32_t last = (uint32_t)read_integer(&reader, pc - 4, 4);
    bool is_direct =
        HAS_LINK_REGISTER ? last >> 26 == ARM64_CALL : read_integer(&reader, pc - 5, 1) == X86_CALL;
    int64_t distance = HAS_LINK_REGISTER ? ((int32_t)(last << 6) >> 4) - 4 : (int32_t)last;
    const struct j9_body *target = j9_body_at(java->vm, pc + (uint64_t)distance, java->walk->time);
    return is_direct && (!target || target == j9_body_at(java->vm, pc, java->walk->time));
}

// Tries each slot from `lowest` up as a return address into compiled code. Unless
// `is_surely_there`, the address must follow a call to a helper. Otherwise it could be the return
// address of the helper's caller, and that method would be skipped.
static bool guess_among_pushes(struct j9_walk java, uint64_t lowest, bool is_surely_there) {
    java.is_far_fetched = true;
    for (uint64_t slot = lowest; slot <= lowest + MOST_PUSHED; slot += WORD) {
        struct j9_frame frame = returned_to(&java, slot);
        if ((is_surely_there || follows_call_to_helper(&java, frame.pc)) && guess(java, frame))
            return true;
    }
    return false;
}

static uint64_t field(const struct j9_walk *java, uint64_t offset) {
    return java->is_exact ? j9_read_state(java, java->thread + offset) : 0;
}

static struct j9_frame thread_frame(const struct j9_walk *java) {
    return (struct j9_frame){.pc = field(java, J9_THREAD_PC),
                             .sp = field(java, J9_THREAD_SP),
                             .method = field(java, J9_THREAD_METHOD),
                             .arguments = field(java, J9_THREAD_ARGUMENTS)};
}

// Compiled code has returned to the interpreter, which has yet to take up its state again.
static bool from_return(struct j9_walk java, uint64_t sp) {
    struct j9_frame saved;
    return java.is_exact && j9_read_saved_state(&java, java.entry + J9_ENTRY_CALLER, &saved) &&
           saved.sp - sp <= MOST_PUSHED && follow(java, java.walk->frames.count, saved);
}

static bool is_after_return_point(const struct j9_vm *vm, uint64_t pc) {
    for (size_t index = 0; index < J9_RETURN_POINTS; index++)
        if (pc - vm->return_points[index] < RETURN_POINT_SIZE)
            return true;
    return false;
}

// In glue, the return address into compiled code may be where the call put it, saved in the thread,
// or on the stack above some pushed registers.
static bool from_glue(struct j9_walk java, uint64_t sp, uint64_t link) {
    const struct j9_layout *layout = &java.vm->layout;
    if (is_after_return_point(java.vm, frame_pc(&java.walk->frame)) && from_return(java, sp))
        return true;
    return guess(java, HAS_LINK_REGISTER ? compiled(link, sp) : returned_to(&java, sp)) ||
           guess_if_fresh(java, compiled(field(&java, layout->thread.jit_return), sp)) ||
           guess_if_fresh(java, compiled(field(&java, layout->thread.float_temp), sp)) ||
           guess_among_pushes(java, sp + RETURN_SLOT, false);
}

static bool from_running_body(struct j9_walk java, struct j9_body *body, uint64_t sp) {
    const struct frame *frame = &java.walk->frame;
    j9_add_running_body(&java, body);
    struct j9_frame framed = returned_to(&java, sp + body->frame_size);
    struct j9_frame unframed = HAS_LINK_REGISTER ? compiled(frame->registers[REGISTER_RETURN], sp)
                                                 : returned_to(&java, sp);
    bool is_framed = j9_body_is_framed_at(java.vm, body, frame_pc(frame));
    return guess(java, is_framed ? framed : unframed) ||
           guess(java, is_framed ? unframed : framed) ||
           follow(java, java.walk->frames.count, is_framed ? framed : unframed) ||
           guess_among_pushes(java, sp + body->frame_size + WORD, true);
}

static void add_own_frame(struct walk *walk, enum j9_place place, const struct j9_vm *vm) {
    if (!walk->frame.interrupted)
        return;
    if (place == J9_IN_CODE_CACHE)
        walk_add_label(walk, walk->time < vm->code.since ? &LABEL_AMBIGUOUS : &STUB);
    else if (place == J9_IN_INTERPRETER)
        walk_add_label(walk, &INTERPRETER);
    else
        vector_push(&walk->frames, (struct walked_frame){.address = frame_pc(&walk->frame)});
}

static bool from_java_stack(struct j9_walk java, enum j9_place place, uint64_t sp) {
    struct walk *walk = java.walk;
    uint64_t pc = frame_pc(&walk->frame);
    struct j9_body *body = j9_body_at(java.vm, pc - !walk->frame.interrupted, walk->time);
    if (body && walk->frame.interrupted)
        return from_running_body(java, body, sp);
    java.is_call_unmapped = true;
    if (body && follow(java, walk->frames.count, compiled(pc, sp)))
        return true;
    add_own_frame(walk, place, java.vm);
    return from_glue(java, sp, walk->frame.registers[REGISTER_RETURN]);
}

// Compiled code has called a native method's C function directly. Most such calls get a JNI frame,
// but those to some of the VM's own functions do not.
static bool from_direct_call(struct j9_walk java) {
    struct walk *walk = java.walk;
    struct j9_frame top = thread_frame(&java);
    if ((top.pc == J9_JNI_CALL_FRAME || j9_is_call_in(java.vm, &top)) &&
        follow(java, walk->frames.count, top))
        return true;
    uint64_t pc = frame_pc(&walk->frame);
    struct j9_body *body = j9_body_at(java.vm, pc - !walk->frame.interrupted, walk->time);
    if (!body)
        return false;
    if (!walk->frame.interrupted && guess(java, compiled(pc, top.sp)))
        return true;
    j9_add_running_body(&java, body);
    return guess_among_pushes(java, top.sp + body->frame_size, true);
}

static bool from_helper(struct j9_walk java) {
    struct j9_frame top = thread_frame(&java);
    size_t first = java.walk->frames.count;
    bool has_frame = top.pc == J9_RESOLVE_FRAME || top.pc == J9_JNI_CALL_FRAME;
    if (has_frame && follow(java, first, top))
        return true;
    if (java.walk->frame.interrupted)
        return from_glue(java, top.sp, 0);
    // A helper's caller is compiled code, or else more glue, which has pushed some registers.
    uint64_t caller = field(&java, java.vm->layout.thread.jit_return);
    if (j9_is_in_code_cache(java.vm, java.walk, caller) ? guess(java, compiled(caller, top.sp))
                                                        : guess_among_pushes(java, top.sp, true))
        return true;
    // A method may call a helper from its stack overflow check, before it has built its frame.
    struct j9_body *body = j9_body_at(java.vm, caller - 1, java.walk->time);
    if (body && !HAS_LINK_REGISTER) {
        struct j9_walk unframed = java;
        j9_add_running_body(&unframed, body);
        unframed.is_guess = unframed.is_far_fetched = true;
        if (follow(unframed, first, returned_to(&java, top.sp)))
            return true;
    }
    return top.pc < J9_SPECIAL_PCS && follow(java, first, top);
}

static bool is_thread(const struct j9_vm *vm, uint64_t address) {
    uint64_t word;
    return remote_read_pointer(vm->pages, address + J9_THREAD_VM, &word) && word == vm->address;
}

// Searches the C stack below the glue's frame for the interpreter's object.
static bool find_interpreter(const struct j9_walk *java, struct j9_interpreter *found) {
    struct walk *walk = java->walk;
    uint64_t glue = frame_sp(&walk->frame);
    for (uint64_t at = glue - sizeof *found; at >= glue - J9_INTERPRETER_DEPTH; at -= WORD) {
        uint64_t offset = at - walk->stack.start;
        if (offset > walk->stack.size || walk->stack.size - offset < sizeof *found)
            return false;
        memcpy(found, walk->stack.bytes + offset, sizeof *found);
        if (found->vm != java->vm->address)
            continue;
        if (java->is_exact ? found->thread == java->thread : is_thread(java->vm, found->thread))
            return true;
    }
    return false;
}

// The interpreter's pc is in a register of the C++ compiler's choice, or in the thread while it
// calls out.
static int64_t find_bci(const struct j9_walk *java, const struct j9_method *method,
                        const struct frame *sampled) {
    if (java->walk->frames.count) {
        uint64_t pc = field(java, J9_THREAD_PC);
        return j9_method_holds(method, pc) ? (int64_t)(pc - method->bytecodes) : J9_NO_BCI;
    }
    int64_t bci = J9_NO_BCI;
    for (int number = 0; number < REGISTER_COUNT; number++) {
        int64_t offset = (int64_t)(sampled->registers[number] - method->bytecodes);
        if (j9_method_holds(method, sampled->registers[number]) && offset > bci)
            bci = offset;
    }
    return bci;
}

static bool from_method(struct j9_walk java, uint64_t address, uint64_t arguments,
                        const struct frame *sampled) {
    size_t first = java.walk->frames.count;
    struct j9_method *method = j9_method_at(java.vm, address, java.walk->time);
    struct j9_frame caller;
    if (!method || j9_method_is_native(method) ||
        !j9_leave_interpreted(&java, method, arguments, &caller))
        return false;
    // C can call any method, so a call from C does not confirm a guess.
    if (java.is_far_fetched && j9_is_call_in(java.vm, &caller))
        return false;
    j9_add_interpreted(&java, method, find_bci(&java, method, sampled));
    java.is_guess = true;
    return follow(java, first, caller);
}

// Between two methods, the interpreter has the frame of one and the method of the other.
static bool from_arguments(struct j9_walk java, const struct j9_interpreter *interpreter) {
    size_t first = java.walk->frames.count;
    struct j9_frame caller;
    if (!j9_find_link(&java, interpreter->arguments, -WORD, &caller))
        return false;
    if (!caller.is_compiled && caller.method != interpreter->method)
        walk_add_label(java.walk, &J9_UNKNOWN_INTERPRETED);
    else if (!first)
        walk_add_label(java.walk, &INTERPRETER);
    return follow(java, first, caller);
}

// Compiled code has called the interpreter, which has not made a frame yet or will make none.
static bool from_compiled_caller(struct j9_walk java, uint64_t pc, uint64_t sp) {
    size_t first = java.walk->frames.count;
    if (!j9_is_in_code_cache(java.vm, java.walk, pc))
        return false;
    if (!first)
        walk_add_label(java.walk, &INTERPRETER);
    java.is_guess = true;
    return follow(java, first, compiled(pc, sp));
}

static bool from_interpreter(struct j9_walk java, const struct frame *sampled) {
    const struct j9_layout *layout = &java.vm->layout;
    struct j9_frame top = thread_frame(&java);
    struct j9_interpreter now = {.arguments = top.arguments, .method = top.method};
    struct j9_interpreter found;
    if (find_interpreter(&java, &found))
        now = found;
    uint64_t called = field(&java, layout->thread.j2i_frame), above = top.sp + RETURN_SLOT;
    uint64_t link =
        HAS_LINK_REGISTER ? field(&java, layout->thread.jit_return) : returned_to(&java, top.sp).pc;
    bool is_unmoved = now.arguments == top.arguments;
    struct j9_walk far_fetched = java;
    far_fetched.is_far_fetched = true;
    return ((!called || called > top.sp) && from_compiled_caller(java, link, above)) ||
           from_method(java, now.method, now.arguments, sampled) ||
           (is_unmoved && top.pc < J9_SPECIAL_PCS && follow(java, java.walk->frames.count, top)) ||
           from_compiled_caller(java, now.method, above) ||
           from_method(far_fetched, now.next_method, now.arguments, sampled) ||
           (is_unmoved && from_return(java, top.sp)) || from_arguments(java, &now) ||
           from_compiled_caller(java, field(&java, layout->thread.float_temp), top.sp) ||
           from_return(java, top.sp) || follow(java, java.walk->frames.count, top);
}

// Names the running method from the C stack alone. The method there is stale just after the
// interpreter was entered. So a register must point into its bytecodes, unless the interpreter has
// already called another function.
static void name_interpreted_leaf(struct j9_walk *java, const struct frame *sampled) {
    struct j9_interpreter now;
    bool has_called = java->walk->frames.count;
    struct j9_method *method =
        find_interpreter(java, &now) ? j9_method_at(java->vm, now.method, java->walk->time) : NULL;
    int64_t bci = method ? find_bci(java, method, sampled) : J9_NO_BCI;
    if (method && (has_called || bci != J9_NO_BCI))
        j9_add_interpreted(java, method, bci);
    else if (!has_called)
        walk_add_label(java->walk, &J9_UNKNOWN_INTERPRETED);
}

// Whether the frame is on the Java stack, not the C stack. With a snapshot, the Java stack's bounds
// decide that.
static bool is_on_java_stack(const struct j9_walk *java, enum j9_place place) {
    const struct frame *frame = &java->walk->frame;
    if (HAS_LINK_REGISTER)
        return frame->interrupted && place != J9_IN_INTERPRETER;
    uint64_t stack = j9_read_state(java, java->thread + java->vm->layout.thread.stack);
    if (frame_sp(frame) > stack && frame_sp(frame) <= j9_read_state(java, stack + J9_STACK_END))
        return true;
    return !java->is_exact && place == J9_IN_CODE_CACHE && frame->interrupted;
}

static bool is_called_by_glue(const struct j9_walk *java, uint64_t entry, enum j9_place place) {
    uint64_t glue = j9_read_state(java, entry + java->vm->layout.machine_sp);
    uint64_t farthest = place == J9_IN_UNKNOWN_CODE ? java->walk->stack.size : MOST_OUTGOING;
    return java->is_exact && glue && glue - frame_sp(&java->walk->frame) <= farthest;
}

static bool from_c_stack(struct j9_walk java, enum j9_place place, const struct frame *sampled) {
    struct walk *walk = java.walk;
    if (place == J9_IN_UNKNOWN_CODE) {
        walk_add_label(walk, &LABEL_NATIVE_MISSING);
        struct j9_frame top = thread_frame(&java);
        return top.pc < J9_SPECIAL_PCS && follow(java, walk->frames.count, top);
    }
    if (place == J9_IN_CODE_CACHE)
        return from_direct_call(java);
    add_own_frame(walk, place, java.vm);
    return place == J9_IN_GLUE ? from_helper(java) : from_interpreter(java, sampled);
}

bool j9_walk_java(struct j9_vm *vm, struct walk *walk, enum j9_place place,
                  const struct frame *sampled) {
    struct j9_walk java = {vm, walk, .thread = j9_thread_in_snapshot(vm, walk->instant)};
    java.is_exact = java.thread;
    if (!java.is_exact && is_thread(vm, walk->frame.registers[JAVA_THREAD]))
        java.thread = walk->frame.registers[JAVA_THREAD];
    java.entry = j9_read_state(&java, java.thread + vm->layout.thread.entry);

    uint64_t older_entry = j9_read_state(&java, java.entry + J9_ENTRY_OLDER);
    bool is_found = false;
    if (is_on_java_stack(&java, place)) {
        if (place == J9_IN_UNKNOWN_CODE)
            walk_add_label(walk, &LABEL_NATIVE_MISSING);
        is_found = from_java_stack(java, place, walk->frame.registers[JAVA_SP]);
    } else if (is_called_by_glue(&java, java.entry, place) ||
               is_called_by_glue(&java, older_entry, place)) {
        // C that is about to call Java, or just has, has an entry with no glue's frame.
        is_found = from_c_stack(java, place, sampled);
    } else if (place == J9_IN_UNKNOWN_CODE || (place == J9_IN_GLUE && java.is_exact)) {
        return false;
    } else if (place == J9_IN_INTERPRETER) {
        name_interpreted_leaf(&java, sampled);
    } else {
        add_own_frame(walk, place, vm);
    }
    if (!walk->frames.count)
        walk_add_label(walk, &J9_UNKNOWN_INTERPRETED);
    if (is_found && walk->rooted)
        walk->ending = NULL;
    else if (!is_found)
        walk->ending = JAVA_GAP;
    walk->has_gap |= !walk->rooted;
    return true;
}

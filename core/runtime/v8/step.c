// Frames are laid out in src/execution/frame-constants.h. All of them keep the frame pointer, but
// it is still the caller's in a prologue, in an epilogue and in the many builtins with no frame.
#include "runtime/v8/step.h"

#include "runtime/labels.h"
#include "runtime/v8/code.h"
#include "runtime/v8/positions.h"
#include "symbols/inlining.h"
#include "unwind/native.h"
#include "unwind/trace.h"

enum {
    CLOSURE_REGISTER = FOR_THIS_MACHINE(5, 1), // on the way into a function
    MOST_FRAME_TYPES = 64,
    LARGEST_FRAMELESS = 32, // words
};

static const struct symbol REGEXP = {
    .kind = SYMBOL_STUB, .name = "[RegExp]", .module = SYMBOL_VM_STUBS};
static const struct symbol STUB = {.kind = SYMBOL_STUB, .name = "[V8 stub]"};
static const struct symbol WEBASSEMBLY = {.kind = SYMBOL_UNKNOWN, .name = "[WebAssembly]"};

// The fixed slots of the frame at the frame pointer. A slot that has not been pushed yet is 0.
struct slots {
    uint64_t type; // for a frame of anything but JavaScript
    uint64_t closure, bytecode, bytecode_offset;
};

// Whether that frame belongs to the code at the pc.
enum owner {
    FRAME_OWN,
    FRAME_FOREIGN,
    FRAME_UNKNOWN
};

static uint64_t read_slot(struct walk *walk, int slot) {
    struct stack_copy stack = walk->stack; // a false frame pointer must not count as an overrun
    uint64_t address = frame_fp(&walk->frame) + (uint64_t)(slot * WORD), word;
    return address >= frame_sp(&walk->frame) && stack_read(&stack, address, &word) ? word : 0;
}

static struct slots read_slots(struct walk *walk) {
    uint64_t marker = read_slot(walk, V8_FRAME_MARKER);
    if (!v8_is_object(marker))
        return (struct slots){.type = marker % 2 || marker / 2 > MOST_FRAME_TYPES ? 0 : marker / 2};
    return (struct slots){.closure = read_slot(walk, V8_FRAME_CLOSURE),
                          .bytecode = read_slot(walk, V8_FRAME_BYTECODE),
                          .bytecode_offset = read_slot(walk, V8_FRAME_BYTECODE_OFFSET)};
}

static bool returns_to_code(struct walk *walk, struct return_rule rule, struct frame *caller) {
    struct code_region region;
    return frame_return(&walk->frame, rule, &walk->stack, caller) &&
           walk->find_code(walk->context, frame_pc(caller) - 1, &region) &&
           instruction_before_is_call(walk->memory, frame_pc(caller));
}

static struct return_rule rule_with_depth(int32_t words) {
    return (struct return_rule){
        .base = REGISTER_SP, .offset = (int32_t)((words + 1) * WORD), .saved_pc = -WORD};
}

// Whether a return address may lie below the frame pointer. This spares most samples the tracing.
static bool may_be_frameless(struct walk *walk) {
    struct frame caller;
    uint64_t words = (frame_fp(&walk->frame) - frame_sp(&walk->frame)) / WORD;
    for (uint32_t depth = 0; depth < words && depth < LARGEST_FRAMELESS; depth++)
        if (returns_to_code(walk, rule_with_depth((int32_t)depth), &caller))
            return true;
    return HAS_LINK_REGISTER;
}

static bool trace_frameless(struct walk *walk, const struct code_region *region, enum owner owner,
                            struct frame *caller) {
    struct return_rule rule = trace_to_return(&(struct trace_request){.set = NATIVE_INSTRUCTIONS,
                                                                      .code = walk->memory,
                                                                      .pc = frame_pc(&walk->frame),
                                                                      .start = region->start,
                                                                      .end = region->end});
    if (rule.assumes_tail_call && (owner == FRAME_OWN || rule.offset > 2 * WORD))
        return false;
    return rule.base == REGISTER_SP && returns_to_code(walk, rule, caller) &&
           frame_fp(caller) == frame_fp(&walk->frame);
}

// Finds the caller of code that has no frame at this instruction. If the code cannot be traced to
// its return, the top of the stack is taken as the return address, but only when the frame is known
// to belong to other code.
static bool leave_frameless(struct walk *walk, const struct code_region *region, enum owner owner,
                            struct frame *caller) {
    if (walk->frame.interrupted && may_be_frameless(walk) &&
        trace_frameless(walk, region, owner, caller))
        return true;
    return owner == FRAME_FOREIGN && !HAS_LINK_REGISTER &&
           returns_to_code(walk, rule_with_depth(0), caller);
}

static void add_address(struct walk *walk) {
    uint64_t address = frame_pc(&walk->frame) + (walk->frame.interrupted && walk->frames.count);
    vector_push(&walk->frames, (struct walked_frame){.address = address});
}

// The interpreter saves a small integer where baseline code keeps an object. Optimised code keeps
// anything in both slots.
static bool looks_interpreted(struct slots slots) {
    return v8_is_object(slots.bytecode) && !(uint32_t)slots.bytecode_offset &&
           v8_integer(slots.bytecode_offset) > 0;
}

static const struct v8_function *function_of_frame(struct v8 *v8, struct walk *walk,
                                                   struct slots slots) {
    const struct v8_function *sampled = v8_function_sampled(v8, walk->instant, slots.closure);
    if (sampled)
        return sampled;
    const struct v8_function *owner = v8_function_owning(v8, slots.closure, slots.bytecode);
    return owner && v8_function_may_be(v8, walk->instant, slots.closure, owner) ? owner : NULL;
}

// The interpreter saves its offset only when it calls something.
static void add_interpreted(struct v8 *v8, struct walk *walk, struct slots slots,
                            const struct v8_function *function) {
    uint32_t position = V8_NO_POSITION;
    uint64_t offset = (uint64_t)v8_integer(slots.bytecode_offset) + 1 - v8->layout->bytecode.start;
    if (v8->wants_lines && frame_fp(&walk->frame) != v8->sampled_fp &&
        v8_function_owning(v8, slots.closure, slots.bytecode) == function)
        position = v8_position_in_bytecode(v8, slots.bytecode, offset);
    struct symbol label = {.kind = SYMBOL_INTERPRETED, .tier = "interpreted"};
    walk_add_label(walk, v8_function_label(v8, function, label, position));
}

// For a frame whose code is not known.
static void add_function(struct v8 *v8, struct walk *walk, const struct v8_function *function) {
    struct symbol label = {.kind = SYMBOL_JIT, .includes = INLINED_UNLISTED};
    walk_add_label(walk, function ? v8_function_label(v8, function, label, V8_NO_POSITION)
                                  : &LABEL_AMBIGUOUS);
}

// Returns the code's function, if the code was already at this address when the sample was taken.
// The evidence is the frame's closure, or else an earlier sample in the same code.
static const struct v8_function *confirm(struct v8 *v8, struct walk *walk, struct v8_code *code,
                                         uint64_t closure) {
    const struct v8_function *sampled = v8_function_sampled(v8, walk->instant, closure);
    const struct v8_function *function = code->function;
    if (code->kind == V8_BASELINE)
        function = v8_function_owning(v8, closure, v8_bytecode_in(v8, code->header.data));
    if (!function || (sampled && sampled != function) ||
        !v8_function_may_be(v8, walk->instant, closure, function))
        return NULL;
    if (sampled || v8_function_presumed(v8, closure) == function)
        code->was_on_stack = true;
    return code->was_on_stack ? function : NULL;
}

static enum step move(struct walk *walk, const struct frame *frameless_caller) {
    if (frameless_caller)
        walk->frame = *frameless_caller;
    else if (!native_follow_frame_pointer(walk))
        return STEP_ENDED;
    return STEP_MOVED;
}

static void add_site(struct v8 *v8, struct walk *walk, struct v8_site *site,
                     const struct v8_function *function) {
    if (site->function != function)
        v8_site_label(v8, site, function);
    for (size_t index = 0; index < site->label_count; index++)
        walk_add_label(walk, site->labels[index]);
}

static enum step step_compiled(struct v8 *v8, struct walk *walk, const struct code_region *region,
                               struct slots slots, struct v8_site *site) {
    struct v8_code *code = site->code;
    bool may_be_own = slots.closure && (code->kind != V8_BASELINE ||
                                        slots.bytecode == v8_bytecode_in(v8, code->header.data));
    const struct v8_function *function = may_be_own ? confirm(v8, walk, code, slots.closure) : NULL;
    struct frame caller;
    bool is_frameless =
        leave_frameless(walk, region, function ? FRAME_OWN : FRAME_FOREIGN, &caller);
    if (function && !is_frameless) {
        add_site(v8, walk, site, function);
        return move(walk, NULL);
    }

    // Either this code has not yet built its frame or has already left it, or the code was
    // replaced.
    bool is_newest = frame_fp(&walk->frame) == v8->sampled_fp;
    if (!function && is_newest)
        function = confirm(v8, walk, code, walk->frame.registers[CLOSURE_REGISTER]);
    if (function)
        add_site(v8, walk, site, function);
    else if (is_newest || is_frameless || !slots.closure)
        walk_add_label(walk, &LABEL_AMBIGUOUS);
    if (!is_frameless && slots.closure)
        add_function(v8, walk, function_of_frame(v8, walk, slots));
    return move(walk, is_frameless ? &caller : NULL);
}

// A builtin runs in its own frame, or in that of a function. The interpreter always runs in a
// function's frame, and is shown as that function. The bytecode may have been freed by now, so the
// interpreter's call sites are remembered.
static enum step step_builtin(struct v8 *v8, struct walk *walk, const struct code_region *region,
                              struct slots slots) {
    uint64_t pc = frame_pc(&walk->frame);
    const struct v8_function *function = function_of_frame(v8, walk, slots);
    bool is_interpreted = looks_interpreted(slots) && (id_map_get(&v8->interpreter_calls, pc) ||
                                                       v8_bytecode_in(v8, slots.bytecode));
    bool is_script = function || is_interpreted || v8_function_presumed(v8, slots.closure);
    struct frame caller;
    bool is_frameless =
        leave_frameless(walk, region, is_script ? FRAME_FOREIGN : FRAME_UNKNOWN, &caller);
    if (is_interpreted && !is_frameless && !walk->frame.interrupted)
        id_map_set(&v8->interpreter_calls, pc, true);
    else
        add_address(walk);
    if (is_frameless)
        return move(walk, &caller);
    if (function && is_interpreted)
        add_interpreted(v8, walk, slots, function);
    else if (is_script)
        add_function(v8, walk, function);
    return move(walk, NULL);
}

static enum step step_labelled(struct walk *walk, const struct code_region *region,
                               const struct symbol *label) {
    struct frame caller;
    walk_add_label(walk, label);
    return move(walk, leave_frameless(walk, region, FRAME_UNKNOWN, &caller) ? &caller : NULL);
}

enum step v8_step(struct v8 *v8, struct walk *walk, const struct code_region *region) {
    struct slots slots = read_slots(walk);
    if (region->image && !slots.type && !slots.closure)
        return STEP_NOT_MINE;
    if (region->image)
        return step_builtin(v8, walk, region, slots);
    if (slots.type == v8->layout->wasm_frame)
        return step_labelled(walk, region, &WEBASSEMBLY);
    struct v8_site *site = v8_site_at(v8, frame_pc(&walk->frame) - !walk->frame.interrupted);
    if (!site && slots.type == v8->layout->wasm_to_js_frame)
        return step_labelled(walk, region, &WEBASSEMBLY);
    if (!site && !slots.closure)
        return STEP_NOT_MINE;
    if (site && site->code->kind >= V8_BASELINE)
        return step_compiled(v8, walk, region, slots, site);
    if (site && site->code->kind == V8_REGEXP)
        return step_labelled(walk, region, &REGEXP);
    if (site && !looks_interpreted(slots))
        return step_labelled(walk, region, &STUB);

    // This is code that has gone, or a function's own copy of the interpreter's entry.
    const struct v8_function *function = function_of_frame(v8, walk, slots);
    struct frame caller;
    if (leave_frameless(walk, region, site ? FRAME_FOREIGN : FRAME_UNKNOWN, &caller)) {
        walk_add_label(walk, site ? &STUB : &LABEL_AMBIGUOUS);
        return move(walk, &caller);
    }
    if (function && site)
        add_interpreted(v8, walk, slots, function);
    else
        add_function(v8, walk, function);
    return move(walk, NULL);
}

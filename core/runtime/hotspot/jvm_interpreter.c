// Frames of the template interpreter.
#include "runtime/hotspot/jvm_state.h"

#include "base/memory.h"
#include "base/text.h"
#include "runtime/hotspot/jvm_machine.h"
#include "runtime/hotspot/jvm_method.h"
#include "runtime/hotspot/jvm_stub.h"
#include "runtime/labels.h"

enum {
    LARGEST_INTERPRETER = 8 << 20
};

static const struct symbol INTERPRETER = {.kind = SYMBOL_STUB, .name = "[Interpreter]"};

static void read_interpreter(struct jvm *jvm) {
    const __typeof__(jvm->layout.interpreter) *fields = &jvm->layout.interpreter;
    struct reader reader = jvm_reader(jvm);
    uint64_t queue = read_member(&reader, 0, fields->queue);
    struct interpreter_image image = {.start = read_member(&reader, queue, fields->buffer),
                                      .size = read_member(&reader, queue, fields->used)};
    jvm->interpreter_was_read = true;
    if (reader.failed || image.size > LARGEST_INTERPRETER)
        return;
    SCOPED_FREE uint8_t *bytes = xcalloc(image.size, 1);
    if (!remote_read(jvm->live, image.start, bytes, image.size))
        return;
    image.bytes = bytes;

    // Exits come first in the list, since some of them lie inside the entries of native methods.
    NATIVE_JVM->find_exits(&image, &jvm->frameless);
    for (uint64_t offset = 0, size; offset < image.size; offset += size) {
        uint64_t codelet = image.start + offset;
        size = read_member(&reader, codelet, fields->codelet_size);
        if (size < WORD || size > image.size - offset)
            break;
        char description[128];
        uint64_t text = read_member(&reader, codelet, fields->codelet_description);
        if (!remote_read_text(reader.memory, text, description, sizeof description))
            break;
        vector_push(&jvm->codelets,
                    (struct codelet){codelet + size,
                                     jvm_stub_label(jvm, "Interpreter: ", description),
                                     text_starts_with(description, "deoptimization entry")});
        if (text_starts_with(description, "method entry point"))
            NATIVE_JVM->find_entry(&image, offset, offset + size, &jvm->frameless);
    }
}

static struct codelet codelet_at(struct jvm *jvm, uint64_t pc) {
    if (!jvm->interpreter_was_read)
        read_interpreter(jvm);
    vector_each (codelet, &jvm->codelets)
        if (pc < codelet->end)
            return *codelet;
    return (struct codelet){.label = &INTERPRETER};
}

// Deoptimisation links the interpreter's new frames first, and fills them in afterwards. Until
// then, the slot of the method has whatever was on the stack.
static bool is_unfilled(struct jvm *jvm, const struct walk *walk) {
    const struct symbol *callee =
        walk->frames.count ? walk->frames.items[walk->frames.count - 1].label : NULL;
    if (!callee || callee->kind != SYMBOL_STUB)
        return false;
    struct codelet codelet = codelet_at(jvm, frame_pc(&walk->frame));
    return codelet.resumes_deoptimised &&
           (callee == codelet.label || strstr(callee->name, "DeoptimizationBlob") ||
            strstr(callee->name, "UncommonTrapBlob"));
}

static const struct frameless_range *find_range(struct jvm *jvm, uint64_t pc) {
    if (!jvm->interpreter_was_read)
        read_interpreter(jvm);
    vector_each (range, &jvm->frameless)
        if (pc >= range->start && pc < range->end)
            return range;
    return NULL;
}

bool jvm_add_interpreted(struct jvm *jvm, struct walk *walk, uint64_t address, bool has_frame) {
    struct jvm_method *method = jvm_method_at(jvm, address, walk->time);
    if (!method)
        return false;
    if (!sighting_is_certain(&method->sighting, jvm->epoch.quiet_since, walk->time)) {
        walk_add_label(walk, &LABEL_AMBIGUOUS);
    } else if (jvm->wants_lines) {
        // While the method itself runs, the slot lags behind the register.
        uint64_t bcp =
            has_frame ? walk->frame.registers[NATIVE_JVM->bcp_register] : method->bytecodes;
        int slot = jvm->layout.version >= 9 ? NATIVE_JVM->bcp_slot : NATIVE_JVM->bcp_slot_before_9;
        if (has_frame &&
            !(walk->frame.interrupted && bcp - method->bytecodes < method->bytecode_size))
            stack_read_slot(&walk->stack, frame_fp(&walk->frame), slot, &bcp);
        uint64_t bci = bcp - method->bytecodes;
        walk_add_label(walk, jvm_method_label(jvm, method, SYMBOL_INTERPRETED, NULL,
                                              bci < INT32_MAX ? (int64_t)bci : INT32_MAX));
    } else {
        if (!method->interpreted)
            method->interpreted = jvm_method_label(jvm, method, SYMBOL_INTERPRETED, NULL, 0);
        walk_add_label(walk, method->interpreted);
    }
    return true;
}

static bool fail(struct walk *walk, size_t frames_before) {
    if (walk->frames.count == frames_before && !walk->stack.overrun)
        walk_add_label(walk, &INTERPRETER);
    return walk_break(walk, "[broken: interpreter frame]");
}

// Where frames overlap, the caller is one that is found by its frame pointer alone.
static uint64_t caller_sp(uint64_t noted, uint64_t lowest) {
    return NATIVE_JVM->frames_overlap && noted < lowest ? lowest : noted;
}

// The frame pointer is the caller's here, or is about to be.
static bool step_without_frame(struct jvm *jvm, struct walk *walk,
                               const struct frameless_range *range) {
    const struct frame *frame = &walk->frame;
    size_t frames_before = walk->frames.count;
    // An entry that calls out has let go of the method, and an exit has forgotten it.
    if (range->stage != BEFORE_FRAME || !frame->interrupted ||
        !jvm_add_interpreted(jvm, walk, frame->registers[NATIVE_JVM->method_register], false))
        walk_add_label(walk, codelet_at(jvm, frame_pc(frame)).label);

    uint64_t pc = 0, fp = frame_fp(frame);
    if (range->stage == ONLY_FRAME_RECORD) {
        stack_read_slot(&walk->stack, frame_sp(frame), SLOT_RETURN, &pc);
        stack_read_slot(&walk->stack, frame_sp(frame), SLOT_CALLER_FP, &fp);
    } else if (range->return_register == REGISTER_NONE) {
        stack_read(&walk->stack, frame_sp(frame), &pc);
    } else if (frame->interrupted || range->return_register != REGISTER_RETURN) {
        pc = frame->registers[range->return_register];
    }
    struct frame caller = frame_resumed_at(
        frame, pc, caller_sp(frame->registers[range->sp_register], frame_sp(frame)));
    caller.registers[REGISTER_FP] = fp;
    return jvm_resume(jvm, walk, &caller) || fail(walk, frames_before);
}

// A slot that has not been pushed yet is still in the register that it comes from.
static bool read_slot(struct walk *walk, const struct frameless_range *range, int slot,
                      uint64_t *value) {
    uint64_t fp = frame_fp(&walk->frame);
    if (!range ||
        (range->stage == BUILDING_FRAME && fp + (uint64_t)(slot * WORD) >= frame_sp(&walk->frame)))
        return stack_read_slot(&walk->stack, fp, slot, value);
    *value = walk->frame
                 .registers[slot == SLOT_METHOD ? NATIVE_JVM->method_register : range->sp_register];
    return true;
}

bool jvm_interpreter_step(struct jvm *jvm, struct walk *walk) {
    const struct frame *frame = &walk->frame;
    // Most frames are callers, which have a whole frame, unless they are the first step of an
    // entry.
    const struct frameless_range *range =
        frame->interrupted || walk->frames.count < 3 ? find_range(jvm, frame_pc(frame)) : NULL;
    if (range && range->stage != BUILDING_FRAME && range->stage != FILLING_FRAME)
        return step_without_frame(jvm, walk, range);

    size_t frames_before = walk->frames.count;
    uint64_t fp = frame_fp(frame), method, pc, sp, caller_fp;
    if (fp < frame_sp(frame) || !read_slot(walk, range, SLOT_METHOD, &method))
        return fail(walk, frames_before);
    if (is_unfilled(jvm, walk))
        walk_add_label(walk, codelet_at(jvm, frame_pc(frame)).label);
    else if (!jvm_add_interpreted(jvm, walk, method, true))
        return fail(walk, frames_before);
    if (!read_slot(walk, range, SLOT_CALLER_SP, &sp) ||
        !stack_read_slot(&walk->stack, fp, SLOT_RETURN, &pc) ||
        !stack_read_slot(&walk->stack, fp, SLOT_CALLER_FP, &caller_fp))
        return fail(walk, frames_before);
    sp = caller_sp(sp, fp + 2 * WORD);
    if (sp <= fp)
        return fail(walk, frames_before);
    struct frame caller = frame_resumed_at(frame, pc, sp);
    caller.registers[REGISTER_FP] = caller_fp;
    return jvm_resume(jvm, walk, &caller) || fail(walk, frames_before);
}

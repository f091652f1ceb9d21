// Frames of compiled methods and stubs, and the places where Java meets native code.
#include "base/memory.h"
#include "runtime/hotspot/jvm_machine.h"
#include "runtime/hotspot/jvm_site.h"
#include "runtime/hotspot/jvm_stub.h"
#include "runtime/labels.h"
#include "unwind/instruction.h"

static bool is_call_stub_return(struct jvm *jvm, uint64_t pc) {
    if (!jvm->call_stub_return) {
        struct reader reader = jvm_reader(jvm);
        jvm->call_stub_return = read_member(&reader, 0, jvm->layout.entry.return_address);
    }
    return pc == jvm->call_stub_return;
}

// The JVM points the return address of a frame that it has deoptimised at a handler.
static bool is_deoptimised(const struct jvm_site *site, uint64_t pc) {
    return site->blob->kind == BLOB_METHOD && pc >= site->blob->stubs_start;
}

// A virtual thread's oldest frame on the stack returns to code that fetches the next ones.
static bool is_return_barrier(const struct jvm_site *site) {
    return site->blob->kind == BLOB_CONTINUATION_STUBS && !site->follows_call;
}

static bool is_return_address(struct jvm *jvm, const struct walk *walk, uint64_t pc) {
    const struct jvm_site *site = jvm_owns(jvm, pc) ? jvm_site_at(jvm, pc, walk->time) : NULL;
    return site && (site->follows_call || site->blob->kind == BLOB_INTERPRETER ||
                    is_deoptimised(site, pc) || is_return_barrier(site));
}

bool jvm_resume(struct jvm *jvm, struct walk *walk, const struct frame *caller) {
    if (frame_sp(caller) < frame_sp(&walk->frame) || frame_sp(caller) % WORD ||
        !is_return_address(jvm, walk, frame_pc(caller)))
        return false;
    walk->frame = *caller;
    return true;
}

static struct return_rule whole_frame(const struct jvm_blob *blob) {
    return blob->frame_size ? frame_record_rule(REGISTER_SP, (int32_t)blob->frame_size)
                            : NO_RETURN_RULE;
}

// Only stubs are ever called by native code.
static bool try_rule(struct jvm *jvm, struct walk *walk, const struct jvm_blob *blob,
                     struct return_rule rule) {
    struct frame caller;
    struct code_region region;
    if (frame_link_is_stale(&walk->frame, rule, blob->code_start, blob->code_end) ||
        !frame_return(&walk->frame, rule, &walk->stack, &caller))
        return false;
    if (jvm_blob_is_method(blob) || jvm_owns(jvm, frame_pc(&caller)))
        return jvm_resume(jvm, walk, &caller);
    if (!walk->find_code(walk->context, frame_pc(&caller) - 1, &region) ||
        !instruction_before_is_call(walk->memory, frame_pc(&caller)))
        return false;
    walk->frame = caller;
    return true;
}

// As DWARF numbers them.
enum {
    RDX = 1,
    RCX = 2
};

// On x86-64, these stubs take the return address off the stack and jump to an exception handler.
static const struct exception_stub {
    const char *name;   // a part that all JDKs share
    uint8_t holder;     // has the address while it is not on the stack
    bool is_in_handler; // it may be any address in the method that catches
} EXCEPTION_STUBS[] = {
    {"unwind_exception", RDX, false},  {"rethrow", RDX, false},
    {"ExceptionBlob", RDX, false},     {"forward exception", RDX, false},
    {"forward_exception", RDX, false}, {"handle_exception_from_callee", RCX, true},
};

static const struct exception_stub *as_exception_stub(const struct jvm_site *site) {
    if (HAS_LINK_REGISTER || jvm_blob_is_method(site->blob))
        return NULL;
    for (size_t index = 0; index < COUNT_OF(EXCEPTION_STUBS); index++)
        if (strstr(site->own_label->name, EXCEPTION_STUBS[index].name))
            return &EXCEPTION_STUBS[index];
    return NULL;
}

static void add_labels(struct jvm *jvm, struct walk *walk, struct jvm_site *site) {
    if (jvm_blob_is_method(site->blob) &&
        !sighting_is_certain(&site->blob->sighting, jvm->epoch.quiet_since, walk->time)) {
        walk_add_label(walk, &LABEL_AMBIGUOUS);
        return;
    }
    // Between two safepoints, code of any inlined method may run, and the JVM has no record of it.
    if (walk->frame.interrupted && site->blob->kind == BLOB_METHOD && !jvm->describes_all_code) {
        walk_add_label(walk, jvm_site_inclusive_label(jvm, site, walk->time));
        return;
    }
    // A call that is no safepoint may have come from any of the inlined methods.
    if (!site->label_count || (!walk->frame.interrupted && !site->is_safepoint)) {
        walk_add_label(walk, site->own_label);
        return;
    }
    for (unsigned index = 0; index < site->label_count; index++)
        walk_add_label(walk, site->labels[index]);
}

// `rule` takes the stub's last jump for a tail call, so it ends one word too high.
static bool leave_exception_stub(struct jvm *jvm, struct walk *walk,
                                 const struct exception_stub *stub, struct return_rule rule) {
    rule.offset -= WORD;
    if (rule.saved_fp)
        rule.saved_fp += WORD;
    if (rule.base == REGISTER_SP && !rule.offset) {
        rule.saved_pc = 0;
        rule.pc_register = stub->holder;
    }
    struct frame caller;
    if (!frame_return(&walk->frame, rule, &walk->stack, &caller))
        return false;
    if (!stub->is_in_handler)
        return jvm_resume(jvm, walk, &caller);
    struct jvm_site *catcher = jvm_site_at(jvm, frame_pc(&caller), walk->time);
    if (!catcher || catcher->blob->kind != BLOB_METHOD)
        return false;
    walk->frame = caller;
    add_labels(jvm, walk, catcher);
    return try_rule(jvm, walk, catcher->blob, whole_frame(catcher->blob));
}

// C2's blob pushes the return address in its first byte and then makes room for one word. Its code
// cannot be traced past the place where it aligns the stack, which is aligned already.
static struct return_rule exception_blob_rule(uint64_t offset) {
    int32_t words = offset < 2 ? (int32_t)offset : 2;
    return (struct return_rule){.base = REGISTER_SP,
                                .offset = (words + 1) * (int32_t)WORD,
                                .saved_pc = -WORD,
                                .assumes_tail_call = true};
}

// At a safepoint the frame has its nominal size. Anywhere else it may be half built or have words
// pushed on it, and only the code can tell.
static bool return_from(struct jvm *jvm, struct walk *walk, struct jvm_site *site, uint64_t pc) {
    const struct jvm_blob *blob = site->blob;
    bool is_whole = !walk->frame.interrupted &&
                    (site->is_safepoint || (blob->kind != BLOB_METHOD && !site->pops_after_call));
    if (is_whole && try_rule(jvm, walk, blob, whole_frame(blob)))
        return true;
    if (is_whole && walk->stack.overrun)
        return false;
    struct return_rule traced = jvm_site_trace(jvm, site, pc);
    if (!HAS_LINK_REGISTER && traced.base == REGISTER_NONE && strstr(blob->name, "ExceptionBlob"))
        traced = exception_blob_rule(pc - blob->code_start);
    const struct exception_stub *stub = traced.assumes_tail_call ? as_exception_stub(site) : NULL;
    if (stub)
        return leave_exception_stub(jvm, walk, stub, traced);
    if (try_rule(jvm, walk, blob, traced))
        return true;
    bool is_past_prologue =
        blob->frame_complete >= 0 && pc >= blob->code_start + (uint64_t)blob->frame_complete;
    return is_past_prologue && try_rule(jvm, walk, blob, whole_frame(blob));
}

// An interpreted caller is found by its frame pointer. A compiled one needs the right stack
// pointer, which shows in whether its own return address is where it should be.
bool jvm_resume_from_adapter(struct jvm *jvm, struct walk *walk, const struct frame *caller) {
    uint64_t pc = frame_pc(caller);
    struct frame next;
    const struct jvm_site *site = jvm_owns(jvm, pc) ? jvm_site_at(jvm, pc, walk->time) : NULL;
    if (site && site->blob->kind == BLOB_METHOD) {
        if (!frame_return(caller, whole_frame(site->blob), &walk->stack, &next) ||
            !is_return_address(jvm, walk, frame_pc(&next)))
            return false;
    }
    return jvm_resume(jvm, walk, caller);
}

// Native code called Java here, and left a note of the Java frame that it was called from.
static bool leave_entry_frame(struct jvm *jvm, struct walk *walk, struct java_entry *entry) {
    const __typeof__(jvm->layout.entry) *fields = &jvm->layout.entry;
    struct stack_copy *stack = &walk->stack;
    uint64_t wrapper, sp, pc, fp;
    struct frame caller;
    if (!stack_read_slot(stack, frame_fp(&walk->frame), NATIVE_JVM->call_wrapper_slot, &wrapper) ||
        !stack_read(stack, wrapper + fields->anchor.offset + fields->sp.offset, &sp) ||
        !stack_read(stack, wrapper + fields->anchor.offset + fields->pc.offset, &pc) ||
        !stack_read(stack, wrapper + fields->anchor.offset + fields->fp.offset, &fp) ||
        !frame_return(&walk->frame, FRAME_POINTER_RULE, stack, &caller))
        return walk_break(walk, "[broken: entry frame]");

    if (!sp) {
        entry->frames_above_root = walk->frames.count;
    } else if (pc || stack_read_slot(stack, sp, -1, &pc)) {
        entry->earlier_java = frame_resumed_at(&walk->frame, pc, sp);
        entry->earlier_java.registers[REGISTER_FP] = fp;
        entry->has_earlier_java = is_return_address(jvm, walk, pc);
    }
    walk->frame = caller;
    return true;
}

static struct jvm_site *original_site(struct jvm *jvm, struct walk *walk,
                                      const struct jvm_blob *blob, uint64_t *pc) {
    uint64_t slot = frame_sp(&walk->frame) + (uint64_t)(int64_t)blob->original_pc_offset;
    struct jvm_site *site =
        stack_read(&walk->stack, slot, pc) ? jvm_site_at(jvm, *pc, walk->time) : NULL;
    return site && site->blob == blob ? site : NULL;
}

// A call to an interpreted method goes by way of a stub at the end of the caller's own blob.
static bool is_in_call_stub(struct jvm *jvm, struct walk *walk, struct jvm_site *site,
                            uint64_t pc) {
    if (!walk->frame.interrupted || site->blob->kind != BLOB_METHOD || pc < site->blob->stubs_start)
        return false;
    struct return_rule rule = jvm_site_trace(jvm, site, pc);
    struct frame caller;
    return !HAS_LINK_REGISTER && rule.assumes_tail_call &&
           frame_return(&walk->frame, rule, &walk->stack, &caller) &&
           frame_pc(&caller) > site->blob->code_start &&
           frame_pc(&caller) < site->blob->stubs_start;
}

uint32_t jvm_add_compiled(struct jvm *jvm, struct walk *walk) {
    uint64_t pc = frame_pc(&walk->frame);
    struct jvm_site *site = jvm_site_at(jvm, pc, walk->time);
    if (site && is_deoptimised(site, pc))
        site = original_site(jvm, walk, site->blob, &pc);
    if (!site || site->blob->kind != BLOB_METHOD || !site->is_safepoint)
        return 0;
    add_labels(jvm, walk, site);
    return site->blob->frame_size;
}

bool jvm_step(struct jvm *jvm, struct walk *walk, struct java_entry *entry) {
    uint64_t pc = frame_pc(&walk->frame);
    bool is_caller = !walk->frame.interrupted;
    if (is_caller && is_call_stub_return(jvm, pc))
        return leave_entry_frame(jvm, walk, entry);

    struct jvm_site *site =
        is_caller ? jvm_site_at(jvm, pc, walk->time) : jvm_interrupted_site_at(jvm, pc, walk->time);
    if (site && is_caller && is_deoptimised(site, pc))
        site = original_site(jvm, walk, site->blob, &pc);
    if (!site) {
        walk_add_label(walk, &LABEL_UNKNOWN_CODE);
        return walk_break(walk, "[broken: code is gone]");
    }
    if (site->blob->kind == BLOB_INTERPRETER)
        return jvm_interpreter_step(jvm, walk);
    if (is_caller && is_return_barrier(site))
        return jvm_virtual_leave(jvm, walk, true);

    if (is_in_call_stub(jvm, walk, site, pc))
        walk_add_label(walk, jvm_stub_label(jvm, "", "static call stub"));
    else
        add_labels(jvm, walk, site);
    if (site->blob->kind == BLOB_CONTINUATION_STUBS)
        return jvm_virtual_leave(jvm, walk, false);
    if (site->blob->kind == BLOB_ADAPTERS)
        return NATIVE_JVM->return_from_adapter(jvm, walk, site->blob->code_start) ||
               walk_break(walk, "[broken: adapter]");
    return return_from(jvm, walk, site, pc) ||
           walk_break(walk, jvm_blob_is_method(site->blob) ? "[broken: compiled frame]"
                                                           : "[broken: stub]");
}

// The code that switches stacks is in Go's src/runtime/asm_*.s and sys_linux_*.s.
#include "runtime/go/step.h"

#include "base/memory.h"
#include "runtime/labels.h"

#define GOROUTINE_MISSING "[Go frames missing]"

enum {
    SP_BEFORE_VDSO = FOR_THIS_MACHINE(12, 20),
    MOST_REALIGNED = 96, // bytes by which a function moves its stack pointer to call C
    // In the frame of runtime.cgocallback on the system stack.
    OUTER_SYSTEM_SP_SLOT = FOR_THIS_MACHINE(0, 3),
};

static const struct symbol SKIPPED = {.kind = SYMBOL_MARKER, .name = "[skipped frames]"};

void go_begin_walk(void *instance) {
    struct go_walker *go = instance;
    go->is_stepping = true;
    go->has_scheduled = false;
}

static void return_to_sampled_stack(struct go_walker *go, struct walk *walk) {
    if (go->is_on_other_stack)
        walk->stack = go->sampled_stack;
    go->is_on_other_stack = false;
}

// Switches the walk to the copied stack that contains `sp`.
static bool enter_stack(struct go_walker *go, struct walk *walk, uint64_t sp) {
    return_to_sampled_stack(go, walk);
    struct buffer *copy = &go->other_stack;
    copy->size = 0;
    for (size_t size = COPIER_PAGE; walk->instant && size >= WORD;) {
        if (remote_read(walk->instant, sp + copy->size, buffer_reserve(copy, size), size))
            copy->size += size;
        else
            size /= 8;
    }
    uint64_t offset = sp - walk->stack.start;
    uint64_t sampled = offset < walk->stack.size ? walk->stack.size - offset : 0;
    if (copy->size <= sampled)
        return sampled > 0;
    go->is_on_other_stack = true;
    go->sampled_stack = walk->stack;
    walk->stack = (struct stack_copy){(const uint8_t *)copy->bytes, sp, copy->size, false, 0};
    return true;
}

static struct return_rule rule_of(const struct go_site *site) {
    int32_t size = (int32_t)(site->frame_size % (1U << 30));
    struct return_rule rule = {.base = REGISTER_SP, .offset = size, .pc_register = REGISTER_RETURN};
    if (!HAS_LINK_REGISTER)
        rule.offset += (int32_t)WORD;
    rule.saved_pc = HAS_LINK_REGISTER ? -size : (int32_t)-WORD;
    return rule;
}

// The caller of the site's function, if that has its frame at `sp`.
static bool find_caller(struct walk *walk, const struct go_site *site, uint64_t sp,
                        struct frame *caller) {
    struct frame frame = walk->frame;
    struct return_rule rule = rule_of(site);
    struct code_region region;
    frame.registers[REGISTER_SP] = sp;
    frame.sp_is_estimate = false;
    // Go's frames need no frame pointer, but their callers in C may.
    if (site->frame_size)
        rule.saved_fp = rule.saved_pc - (int32_t)WORD;
    return frame_return(&frame, rule, &walk->stack, caller) &&
           walk->find_code(walk->context, frame_pc(caller) - 1, &region);
}

static bool leave(struct walk *walk, const struct go_site *site) {
    struct frame caller;
    if (!find_caller(walk, site, frame_sp(&walk->frame), &caller))
        return walk_break(walk, "[broken: unwind table]");
    walk->frame = caller;
    return true;
}

// Tries to find the caller from a guessed `sp`. The guess is accepted only if the return address
// follows a call of this function.
static bool try_leaving(struct go_walker *go, struct walk *walk, const struct go_site *site,
                        uint64_t sp) {
    struct frame caller;
    if (!find_caller(walk, site, sp, &caller) ||
        !go_site_is_called_before(&go->sites, walk, site, frame_pc(&caller)))
        return false;
    walk->frame = caller;
    return true;
}

static bool lack_goroutine(struct walk *walk) {
    walk->ending = GOROUTINE_MISSING;
    walk->stack.overrun = false;
    return false;
}

// To call C on the stack that it is on, a function aligns its stack pointer and saves the old one.
static bool leave_aligned(struct go_walker *go, struct walk *walk, const struct go_site *site) {
    static const int slots[] = {0, 1, 5};
    uint64_t sp = frame_sp(&walk->frame), old;
    for (size_t index = 0; index < COUNT_OF(slots); index++)
        if (stack_read_slot(&walk->stack, sp, slots[index], &old) && old - sp <= MOST_REALIGNED &&
            try_leaving(go, walk, site, old))
            return true;
    return false;
}

// The vDSO runs on the system stack, while a register keeps the old stack pointer.
static bool leave_realigned(struct go_walker *go, struct walk *walk, const struct go_site *site) {
    static const int keepers[] = {SP_BEFORE_VDSO, REGISTER_FP, X86_BX};
    const struct frame frame = walk->frame;
    if (try_leaving(go, walk, site, frame_sp(&frame)) || leave_aligned(go, walk, site))
        return true;
    for (size_t index = 0; index < COUNT_OF(keepers); index++) {
        uint64_t sp = frame.registers[keepers[index]];
        if (enter_stack(go, walk, sp) && try_leaving(go, walk, site, sp))
            return true;
    }
    return lack_goroutine(walk);
}

static bool is_on_goroutine(const struct go_walker *go, const struct walk *walk) {
    uint64_t sp = frame_sp(&walk->frame);
    return sp >= go->thread.stack_start && sp < go->thread.stack_end;
}

// Each resumption is used once, so that no walk goes round in a circle.
static bool resume_goroutine(struct go_walker *go, struct walk *walk) {
    struct go_resumption saved = go->thread.goroutine;
    go->thread.goroutine = (struct go_resumption){0};
    const struct go_site *site = go_site_at(&go->sites, walk, saved.pc);
    if (!site || !enter_stack(go, walk, saved.sp))
        return lack_goroutine(walk);
    walk->frame = frame_resumed_at(&walk->frame, saved.pc, saved.sp);
    if (HAS_LINK_REGISTER) { // A function that needs more stack has not saved this yet.
        walk->frame.registers[REGISTER_RETURN] = saved.link;
        walk->frame.interrupted = !site->frame_size;
    }
    if (site->role == GO_AWAY || site->role == GO_CALLS_C)
        return leave(walk, site);
    return true;
}

static bool leave_system_stack(struct go_walker *go, struct walk *walk,
                               const struct go_site *site) {
    uint64_t sp = frame_sp(&walk->frame);
    if (is_on_goroutine(go, walk))
        return leave(walk, site);
    if (site->role == GO_CALLS_C && leave_aligned(go, walk, site))
        return true;
    bool has_no_goroutine = go->thread.is_known && !go->thread.stack_end;
    walk->rooted = site->role == GO_GROWS && (go->has_scheduled || has_no_goroutine);
    if (walk->rooted)
        return false;
    // It was called on the system stack, and has nothing to switch.
    if (walk->frame.interrupted && go->thread.system_sp - sp > MOST_REALIGNED) {
        if (go->thread.is_known && try_leaving(go, walk, site, sp))
            return true;
        return lack_goroutine(walk);
    }
    return resume_goroutine(go, walk);
}

// runtime.cgocallback has a frame on each stack. On the goroutine's stack, its caller seems to be
// the Go function that called C. The C frames in between are on the system stack.
static bool leave_callback(struct go_walker *go, struct walk *walk, const struct go_site *site) {
    const struct frame frame = walk->frame;
    if (!leave(walk, site))
        return false;
    const struct go_site *caller = go_site_at(&go->sites, walk, frame_pc(&walk->frame));
    if (!caller || caller->role == GO_ORDINARY || caller->role == GO_ENTERED_BY_C)
        return true;
    go->thread.goroutine =
        (struct go_resumption){frame_pc(&walk->frame), frame_sp(&walk->frame), 0};
    uint64_t sp = go->thread.system_sp;
    walk->frame = frame_resumed_at(&frame, frame_pc(&frame), sp);
    if (enter_stack(go, walk, sp) &&
        stack_read_slot(&walk->stack, sp, OUTER_SYSTEM_SP_SLOT, &go->thread.system_sp) &&
        leave(walk, site))
        return true;
    walk->ending = NULL;
    walk->has_gap = true;
    walk_add_label(walk, &LABEL_NATIVE_MISSING);
    return resume_goroutine(go, walk);
}

// Leaves crosscall2. On arm64 it has a C frame, whose frame record is valid only after it has made
// a call.
static bool leave_to_c(struct go_walker *go, struct walk *walk, const struct go_site *site) {
    if (!HAS_LINK_REGISTER)
        return leave(walk, site);
    struct frame frame = walk->frame;
    struct return_rule rule = frame_record_rule(REGISTER_SP, rule_of(site).offset);
    rule.pc_register = REGISTER_RETURN;
    if (frame.interrupted && !go_site_at(&go->sites, walk, frame.registers[REGISTER_RETURN]))
        rule.saved_fp = rule.saved_pc = 0;
    return frame_return(&frame, rule, &walk->stack, &walk->frame) ||
           walk_break(walk, "[broken: unwind table]");
}

// On arm64 the handler has pushed the link register too.
static bool leave_injected(struct walk *walk, const struct go_site *site) {
    struct frame *frame = &walk->frame;
    if (!leave(walk, site))
        return false;
    frame->interrupted = true;
    if (!HAS_LINK_REGISTER)
        return true;
    frame->registers[REGISTER_SP] += 2 * WORD;
    return stack_read_slot(&walk->stack, frame_sp(frame), -2, &frame->registers[REGISTER_RETURN]) ||
           walk_break(walk, "[broken: unwind table]");
}

// The kernel has saved the registers at the walk's stack pointer.
static bool leave_signal(struct go_walker *go, struct walk *walk) {
    struct frame interrupted;
    if (!frame_before_signal(&walk->frame, &walk->stack, &interrupted))
        return walk_break(walk, "[broken: unwind table]");
    walk->frame = interrupted;
    return enter_stack(go, walk, frame_sp(&interrupted)) || lack_goroutine(walk);
}

static bool leave_by_role(struct go_walker *go, struct walk *walk, const struct go_site *site) {
    switch (site->role) {
    case GO_FIRST:
        walk->rooted = true;
        return false;
    case GO_DEPARTS:
        walk->rooted =
            !walk->frame.interrupted || !try_leaving(go, walk, site, frame_sp(&walk->frame));
        return !walk->rooted;
    case GO_SWITCHES:
    case GO_GROWS:
    case GO_CALLS_C:
        return leave_system_stack(go, walk, site);
    case GO_ENTERED_BY_C:
        return leave_to_c(go, walk, site);
    case GO_CALLED_BY_C:
        return leave_callback(go, walk, site);
    case GO_REALIGNS:
        return leave_realigned(go, walk, site);
    case GO_INJECTED:
        return leave_injected(walk, site);
    case GO_HANDLES_SIGNAL:
        return leave(walk, site) && leave_signal(go, walk);
    case GO_ENDS_SIGNAL:
        return leave_signal(go, walk);
    default:
        go->has_scheduled |= site->role == GO_SCHEDULES;
        return leave(walk, site);
    }
}

enum step go_step(void *instance, struct walk *walk) {
    struct go_walker *go = instance;
    if (!walk->frames.count)
        go->thread = go_thread_read(walk->instant);
    uint64_t address = frame_pc(&walk->frame) - !walk->frame.interrupted;
    const struct go_site *site = go_site_at(&go->sites, walk, address);
    if (!site)
        return STEP_NOT_MINE;
    address += walk->frames.count > 0;
    vector_push(&walk->frames, (struct walked_frame){.address = address});
    // The native unwinder may have passed the C library's signal frame, and so be on another stack.
    uint64_t sp = frame_sp(&walk->frame);
    if (walk->frame.interrupted && sp - walk->stack.start >= walk->stack.size)
        enter_stack(go, walk, sp);
    return leave_by_role(go, walk, site) ? STEP_MOVED : STEP_ENDED;
}

// Skips C code that cannot be unwound, and resumes in the goroutine that called it. This works only
// on the system stack and outside the vDSO. Elsewhere, the goroutine's saved state may be stale.
bool go_bridge_gap(void *instance, struct walk *walk) {
    struct go_walker *go = instance;
    const struct go_site *site = go_site_at(&go->sites, walk, go->thread.goroutine.pc);
    uint64_t sp = frame_sp(&walk->frame);
    struct code_region region;
    if (walk->rooted || !site || site->role != GO_AWAY || sp < go->thread.system_start ||
        sp > go->thread.system_sp ||
        !walk->find_code(walk->context, frame_pc(&walk->frame), &region) ||
        strcmp(region.path, "[vdso]") == 0)
        return false;
    walk->ending = NULL;
    walk->has_gap = true;
    walk_add_label(walk, &LABEL_NATIVE_MISSING);
    return resume_goroutine(go, walk);
}

bool go_find_rule(void *instance, const struct walk *walk, uint64_t address,
                  struct return_rule *rule) {
    struct go_walker *go = instance;
    const struct go_site *site = go_site_at(&go->sites, walk, address);
    if (site)
        *rule = site->role <= GO_ENTERED_BY_C ? rule_of(site) : NO_RETURN_RULE;
    return site != NULL;
}

// Checks one link of a frame pointer chain, in which `next` is the caller of `site`. Returns
// whether the rest of the chain can be trusted. Frame pointers lead on past a thread's first frame,
// and may skip a caller where stacks switch.
static bool check_link(struct go_walker *go, struct walk *walk, const struct go_site *site,
                       uint64_t next) {
    enum go_role role = site->role;
    go->has_scheduled |= role == GO_SCHEDULES;
    if (role == GO_FIRST || role == GO_DEPARTS || (role == GO_GROWS && go->has_scheduled)) {
        walk->rooted = !walk->has_gap;
        walk->ending = NULL;
        return false;
    }
    if (role == GO_GROWS || role == GO_HANDLES_SIGNAL || role == GO_ENDS_SIGNAL)
        return lack_goroutine(walk);
    if ((role == GO_SWITCHES || role == GO_CALLS_C || role == GO_REALIGNS) && next &&
        !go_site_is_called_before(&go->sites, walk, site, next)) {
        walk_add_label(walk, &SKIPPED);
        walk->has_gap = true;
    }
    return true;
}

// Puts labels in the place of Go's addresses.
bool go_end_walk(void *instance, struct walk *walk) {
    struct go_walker *go = instance;
    return_to_sampled_stack(go, walk);
    go->unnamed.count = 0;
    vector_each (frame, &walk->frames)
        vector_push(&go->unnamed, *frame);
    walk->frames.count = 0;
    go->has_scheduled = false;
    for (size_t index = 0; index < go->unnamed.count; index++) {
        const struct walked_frame *frame = &go->unnamed.items[index];
        const struct go_site *site =
            frame->label ? NULL : go_site_at(&go->sites, walk, frame->address - (index > 0));
        if (!site)
            vector_push(&walk->frames, *frame);
        for (uint32_t call = 0; site && call < site->count; call++)
            if (!walk->frames.count || !go_label_is_wrapper(site->labels[call]))
                vector_push(&walk->frames,
                            (struct walked_frame){frame->address, site->labels[call], frame->sp});
        uint64_t next = index + 1 < go->unnamed.count ? frame[1].address : 0;
        if (site && !go->is_stepping && !check_link(go, walk, site, next))
            break;
    }
    return false;
}

// The layouts are those of `g` (a goroutine, or a stack of the thread's own) and `m` (a thread) in
// src/runtime/runtime2.go.
#include "runtime/go/thread.h"

#include "base/memory.h"
#include "elf/elf_facts.h"
#include "runtime/go/site.h"

enum {
    G_STACK_START = 0,
    G_STACK_END = 8,
    G_THREAD = 48,
    G_SAVED_SP = 56,
    G_SAVED_PC = 64,
    G_SAVED_LINK = 88,
    G_SIZE = 104, // as far as it is read
    M_SYSTEM = 0,
    M_GOROUTINE = 184,
    M_SIZE = 200,
    // Before Go 1.25, G_SAVED_LINK and M_GOROUTINE lie this much further on.
    OLDER = 8,

    MOST_COPIED = 1 << 20,
    // In the vDSO and in a signal's handler, only unwinding finds the goroutine's stack pointer.
    COPIED_BLINDLY = 64 << 10,
    ABOVE_SYSTEM_END = 8 << 10, // Go only guesses the end of a stack that C has made

    // Places in the kernel's pt_regs.
    SP_REGISTER = FOR_THIS_MACHINE(152, 31 * 8),
    ARM64_G_REGISTER = 28 * 8,
};

// The plan's values. All but the first serve several purposes.
enum {
    RUNNING,
    THREAD,
    OTHER,
    FROM
};

// On x86-64 the running `g` is a thread-local variable, and runtime.morestack begins by loading it
// or its offset. How depends on the way that the file was linked.
static bool find_local_offset(const struct runtime_process *process, uint64_t *offset) {
    struct go_table *table = go_table_of(process->image);
    uint64_t entry = go_table_find(table, "runtime.morestack");
    uint8_t code[9];
    int32_t number;
    if (!entry || !go_table_read(table, entry, code, sizeof code))
        return false;
    bool is_direct = code[0] == 0x64 && code[2] == 0x8b; // mov %fs:NUMBER, REGISTER
    memcpy(&number, code + (is_direct ? 5 : 3), sizeof number);
    *offset = (uint64_t)number;
    if (is_direct || code[1] == 0xc7) // mov $NUMBER, REGISTER
        return true;
    return code[1] == 0x8b && // mov NUMBER(%rip), REGISTER
           remote_read_pointer(process->live, process->bias + entry + 7 + *offset, offset);
}

static unsigned jump(struct plan_builder *plan, enum snapshot_action action, uint8_t value,
                     uint8_t other) {
    return plan_add(plan, action, value, other, 0, 0);
}

static unsigned jump_if_same(struct plan_builder *plan, uint8_t value, uint8_t other) {
    plan_add(plan, SNAPSHOT_JUMP_IF_OTHER, value, other, 0, plan->count + 2);
    return jump(plan, SNAPSHOT_JUMP, 0, 0);
}

// Adds steps that end the stack copy where the goroutine's stack ends, which is often after a few
// kilobytes. On entry, OTHER is the system stack's `g`.
static void plan_stack_end(struct plan_builder *plan, bool has_c) {
    unsigned made_by_c = has_c ? jump_if_same(plan, RUNNING, OTHER) : SNAPSHOT_STEPS;
    plan_add(plan, SNAPSHOT_REGISTER, FROM, 0, 0, SP_REGISTER);
    plan_load(plan, OTHER, RUNNING, G_STACK_START);
    unsigned elsewhere = jump(plan, SNAPSHOT_JUMP_IF_BELOW, FROM, OTHER);
    plan_load(plan, OTHER, RUNNING, G_STACK_END);
    plan_add(plan, SNAPSHOT_STACK_END, OTHER, 0, 0, 0);
    plan_land_jump(plan, made_by_c);
    plan_land_jump(plan, elsewhere);
}

// Copies the system stack, which holds the C frames that have called back into Go.
static void plan_system_stack(struct plan_builder *plan, bool has_c) {
    plan_load(plan, OTHER, THREAD, M_SYSTEM);
    plan_add(plan, SNAPSHOT_COPY, OTHER, 0, G_SIZE, 0);
    if (!has_c)
        return;
    plan_load(plan, FROM, OTHER, G_SAVED_SP);
    plan_load(plan, OTHER, OTHER, G_STACK_END);
    plan_add(plan, SNAPSHOT_SCALE, OTHER, OTHER, 0, ABOVE_SYSTEM_END);
    plan_add(plan, SNAPSHOT_COPY_RANGE, FROM, OTHER, 0, MOST_COPIED);
}

static void plan_goroutine(struct plan_builder *plan) {
    plan_load(plan, OTHER, THREAD, M_GOROUTINE);
    plan_load(plan, FROM, OTHER, G_THREAD);
    unsigned is_newer = jump_if_same(plan, FROM, THREAD);
    plan_load(plan, OTHER, THREAD, M_GOROUTINE + OLDER);
    plan_land_jump(plan, is_newer);
    plan_add(plan, SNAPSHOT_COPY, OTHER, 0, G_SIZE, 0);

    // Its stack is wanted from FROM on. A switch to the system stack has saved that place.
    plan_load(plan, THREAD, THREAD, M_SYSTEM);
    plan_load(plan, FROM, OTHER, G_SAVED_SP);
    unsigned has_switched = jump_if_same(plan, RUNNING, THREAD);
    plan_add(plan, SNAPSHOT_REGISTER, FROM, 0, 0, SP_REGISTER);
    plan_load(plan, THREAD, OTHER, G_STACK_START);
    unsigned is_below = jump(plan, SNAPSHOT_JUMP_IF_BELOW, FROM, THREAD);
    plan_load(plan, THREAD, OTHER, G_STACK_END);
    unsigned is_sampled = jump(plan, SNAPSHOT_JUMP_IF_BELOW, FROM, THREAD);
    plan_land_jump(plan, is_below);
    plan_load(plan, FROM, OTHER, G_STACK_END);
    plan_add(plan, SNAPSHOT_SCALE, FROM, FROM, 0, (uint64_t)-COPIED_BLINDLY);

    plan_land_jump(plan, has_switched);
    plan_load(plan, THREAD, OTHER, G_STACK_START);
    unsigned is_within = jump(plan, SNAPSHOT_JUMP_IF_BELOW, THREAD, FROM);
    plan_load(plan, FROM, OTHER, G_STACK_START);
    plan_land_jump(plan, is_within);
    plan_load(plan, THREAD, OTHER, G_STACK_END);
    plan_add(plan, SNAPSHOT_COPY_RANGE, FROM, THREAD, 0, MOST_COPIED);
    plan_land_jump(plan, is_sampled);
}

bool go_thread_plan(const struct runtime_process *process, struct plan_builder *builder) {
    uint64_t offset;
    if (HAS_LINK_REGISTER) {
        plan_add(builder, SNAPSHOT_REGISTER, RUNNING, 0, 0, ARM64_G_REGISTER);
    } else if (find_local_offset(process, &offset)) {
        if (!offset) // The loader has yet to fill it in.
            return false;
        plan_add(builder, SNAPSHOT_THREAD_POINTER, RUNNING, 0, 0, 0);
        plan_load(builder, RUNNING, RUNNING, offset);
    } else {
        return true;
    }
    plan_load(builder, THREAD, RUNNING, G_THREAD);
    unsigned has_none = jump(builder, SNAPSHOT_JUMP_IF_ZERO, THREAD, 0);
    plan_load(builder, OTHER, THREAD, M_SYSTEM);
    plan_load(builder, FROM, OTHER, G_THREAD);
    unsigned is_no_thread = jump(builder, SNAPSHOT_JUMP_IF_OTHER, FROM, THREAD);

    // A file that is linked with C leaves its thread-local variable to the C library.
    bool has_c = elf_image_has_section(process->image, ".tbss");
    plan_stack_end(builder, has_c);
    plan_add(builder, SNAPSHOT_COPY, THREAD, 0, M_SIZE, 0);
    plan_system_stack(builder, has_c);
    plan_goroutine(builder);
    plan_land_jump(builder, has_none);
    plan_land_jump(builder, is_no_thread);
    return true;
}

// Reads the `g` that a field of the thread points at, if that points back.
static bool read_g(struct remote *instant, uint64_t thread, uint64_t field, uint64_t *g) {
    uint64_t address;
    return remote_read_pointer(instant, thread + field, &address) &&
           remote_read(instant, address, g, G_SIZE) && g[G_THREAD / 8] == thread;
}

struct go_thread go_thread_read(struct remote *instant) {
    uint64_t g[G_SIZE / 8], address;
    size_t place = 0;
    do
        address = instant ? snapshot_next_piece(instant, &place) : 0;
    while (address && !read_g(instant, address, M_SYSTEM, g));
    if (!address)
        return (struct go_thread){0};
    struct go_thread thread = {
        .is_known = true, .system_start = g[G_STACK_START / 8], .system_sp = g[G_SAVED_SP / 8]};
    for (uint64_t shift = 0; shift <= OLDER && !thread.stack_end; shift += OLDER) {
        if (!read_g(instant, address, M_GOROUTINE + shift, g))
            continue;
        thread.stack_start = g[G_STACK_START / 8];
        thread.stack_end = g[G_STACK_END / 8];
        thread.goroutine = (struct go_resumption){g[G_SAVED_PC / 8], g[G_SAVED_SP / 8],
                                                  g[(G_SAVED_LINK + shift) / 8]};
    }
    return thread;
}

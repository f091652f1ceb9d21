#include "runtime/openj9/threads.h"

#include "base/clock.h"
#include "base/compare.h"
#include "runtime/java_name.h"

enum {
    MOST_THREADS = 1 << 16,
    LONGEST_NAME = 4096,
    MOST_DRAFTS = 100,

    // The copier's four values.
    THREAD = 0,
    FIRST = 1,
    SECOND = 2,
    THIRD = 3,

    MOST_THREADS_SEARCHED = 64,
    BELOW_ARGUMENTS = 2048, // for the newest frame's locals and operands
    LARGEST_STACK = 4 << 20,
    JAVA_SP_IN_REGISTERS = FOR_THIS_MACHINE(19, 20) * WORD, // rsp, and x20
};

static void read_threads(struct j9_vm *vm) {
    const struct j9_layout *layout = &vm->layout;
    id_map_free(&vm->threads);
    vm->threads_read = clock_now();
    struct reader reader = {.memory = vm->live};
    uint64_t first = read_word(&reader, vm->address + layout->vm.main_thread), thread = first;
    for (int count = 0; count < MOST_THREADS; count++) {
        uint64_t os_thread = read_word(&reader, thread + layout->thread.os_thread);
        uint64_t tid = read_word(&reader, os_thread + layout->tid);
        // A thread that has ended meanwhile leads into the list of the dead.
        if (reader.failed || id_map_get(&vm->threads, tid))
            return;
        id_map_set(&vm->threads, tid, thread);
        thread = read_word(&reader, thread + layout->thread.next);
    }
}

// Checks that `thread` still belongs to `tid`, since the VM reuses the structures of ended threads.
static bool is_thread_of(const struct j9_vm *vm, uint64_t thread, uint32_t tid) {
    struct reader reader = {.memory = vm->live};
    uint64_t os_thread = read_word(&reader, thread + vm->layout.thread.os_thread);
    return thread && read_word(&reader, os_thread + vm->layout.tid) == tid;
}

uint64_t j9_threads_find(struct j9_vm *vm, struct thread_query query) {
    uint64_t thread = id_map_get(&vm->threads, query.tid);
    if (is_thread_of(vm, thread, query.tid))
        return thread;
    if (query.seen < vm->threads_read)
        return 0;
    read_threads(vm);
    return id_map_get(&vm->threads, query.tid);
}

bool j9_threads_name(struct j9_vm *vm, struct thread_query query, struct buffer *name) {
    uint64_t thread = j9_threads_find(vm, query);
    struct reader reader = {.memory = vm->live};
    uint64_t omr_thread = read_word(&reader, thread + vm->layout.thread.omr);
    uint64_t address = read_word(&reader, omr_thread + vm->layout.thread_name);
    char text[LONGEST_NAME];
    if (!thread || !remote_read_text(vm->live, address, text, sizeof text) || !*text)
        return false;
    // It may have been renamed or have ended since, and its old name been freed.
    if (read_word(&reader, omr_thread + vm->layout.thread_name) != address ||
        !is_thread_of(vm, thread, query.tid) ||
        (query.kernel_name && strncmp(text, query.kernel_name, strlen(query.kernel_name)) != 0))
        return false;
    java_text_append(name, span_of(text));
    return true;
}

// How far below the glue's frame the C++ compiler has put the interpreter's object. Some thread is
// nearly always inside the interpreter, if only to wait.
static uint64_t measure_interpreter_depth(struct j9_vm *vm) {
    read_threads(vm);
    id_map_each (slot, &vm->threads) {
        struct reader reader = {.memory = vm->live};
        uint64_t entry = read_word(&reader, slot->value + vm->layout.thread.entry);
        uint64_t glue = read_word(&reader, entry + vm->layout.machine_sp);
        uint64_t words[J9_INTERPRETER_DEPTH / WORD];
        if (reader.failed || !remote_read(vm->live, glue - sizeof words, words, sizeof words))
            continue;
        for (size_t index = J9_INTERPRETER_DEPTH / WORD - 1; index-- > 0;)
            if (words[index] == vm->address && words[index + 1] == slot->value)
                return sizeof words - index * WORD;
    }
    return 0;
}

// Adds steps that search for the sampled thread, whose first samples come before the copier has its
// thread word. This works on x86-64, where the thread pointer is the pthread_t. In the VM's
// circular list, the newest threads come just before the first.
static void plan_search(const struct j9_vm *vm, struct plan_builder *builder) {
    const struct j9_layout *layout = &vm->layout;
    plan_add(builder, SNAPSHOT_CONSTANT, FIRST, 0, 0, 0);
    unsigned has_word = plan_add(builder, SNAPSHOT_JUMP_IF_OTHER, THREAD, FIRST, 0, 0);
    plan_add(builder, SNAPSHOT_CONSTANT, THREAD, 0, 0, vm->address);
    plan_load(builder, THREAD, THREAD, layout->vm.main_thread);
    plan_land_jump(builder, has_word);
    plan_add(builder, SNAPSHOT_THREAD_POINTER, FIRST, 0, 0, 0);
    plan_add(builder, SNAPSHOT_CONSTANT, THIRD, 0, 0, MOST_THREADS_SEARCHED);

    unsigned again = builder->count;
    plan_load(builder, SECOND, THREAD, layout->thread.os_thread);
    plan_load(builder, SECOND, SECOND, layout->pthread);
    unsigned is_other = plan_add(builder, SNAPSHOT_JUMP_IF_OTHER, SECOND, FIRST, 0, 0);
    unsigned is_found = plan_add(builder, SNAPSHOT_JUMP, 0, 0, 0, 0);
    plan_land_jump(builder, is_other);
    plan_load(builder, THREAD, THREAD, layout->thread.previous);
    plan_add(builder, SNAPSHOT_SCALE, THIRD, THIRD, 0, UINT64_MAX);
    unsigned gives_up = plan_add(builder, SNAPSHOT_JUMP_IF_ZERO, THIRD, 0, 0, 0);
    plan_add(builder, SNAPSHOT_JUMP, 0, 0, 0, again);
    plan_land_jump(builder, gives_up);
    plan_add(builder, SNAPSHOT_CONSTANT, THREAD, 0, 0, 0);
    plan_land_jump(builder, is_found);
}

// Adds steps that copy the Java stack. Compiled code has the Java stack pointer in a register. On
// x86-64 that register is rsp, so the sample's own stack copy is the Java stack. Outside compiled
// code, both the thread and the interpreter hold a position in that stack, and the copy starts at
// the lower one.
static void plan_java_stack(const struct j9_vm *vm, struct plan_builder *builder, uint64_t depth) {
    enum {
        LOW = FIRST,
        END = SECOND,
        SP = THIRD
    };
    plan_load(builder, LOW, THREAD, vm->layout.thread.stack);
    plan_load(builder, END, LOW, J9_STACK_END);
    plan_add(builder, SNAPSHOT_REGISTER, SP, 0, 0, JAVA_SP_IN_REGISTERS);
    unsigned is_below = plan_add(builder, SNAPSHOT_JUMP_IF_BELOW, SP, LOW, 0, 0);
    unsigned is_above = plan_add(builder, SNAPSHOT_JUMP_IF_BELOW, END, SP, 0, 0);
    if (!HAS_LINK_REGISTER)
        plan_add(builder, SNAPSHOT_STACK_END, END, 0, 0, 0);
    unsigned is_inside = plan_add(builder, SNAPSHOT_JUMP, 0, 0, 0, 0);

    plan_land_jump(builder, is_below);
    plan_land_jump(builder, is_above);
    plan_load(builder, SP, THREAD, vm->layout.thread.entry);
    plan_load(builder, SP, SP, vm->layout.machine_sp);
    plan_load(builder, SP, SP, offsetof(struct j9_interpreter, arguments) - depth);
    unsigned is_stale = plan_add(builder, SNAPSHOT_JUMP_IF_BELOW, SP, LOW, 0, 0);
    plan_load(builder, LOW, THREAD, J9_THREAD_SP);
    unsigned is_lower = plan_add(builder, SNAPSHOT_JUMP_IF_BELOW, SP, LOW, 0, 0);
    plan_land_jump(builder, is_stale);
    plan_load(builder, SP, THREAD, J9_THREAD_SP);
    plan_land_jump(builder, is_lower);
    if (HAS_LINK_REGISTER)
        plan_land_jump(builder, is_inside);
    plan_add(builder, SNAPSHOT_SCALE, SP, SP, 0, -(uint64_t)BELOW_ARGUMENTS);
    plan_add(builder, SNAPSHOT_COPY_RANGE, SP, END, 0, LARGEST_STACK);
    if (!HAS_LINK_REGISTER)
        plan_land_jump(builder, is_inside);
}

bool j9_threads_plan(struct j9_vm *vm, struct plan_builder *builder) {
    const struct j9_layout *layout = &vm->layout;
    uint64_t depth = measure_interpreter_depth(vm);
    plan_add(builder, SNAPSHOT_THREAD_WORD, THREAD, 0, 0, 0);
    if (!HAS_LINK_REGISTER && layout->pthread)
        plan_search(vm, builder);
    unsigned is_foreign = plan_add(builder, SNAPSHOT_JUMP_IF_ZERO, THREAD, 0, 0, 0);
    plan_java_stack(vm, builder, depth);

    uint64_t last_field = greater(layout->thread.entry, layout->thread.j2i_frame);
    plan_add(builder, SNAPSHOT_COPY, THREAD, 0, last_field + WORD, 0);
    plan_load(builder, FIRST, THREAD, layout->thread.stack);
    plan_add(builder, SNAPSHOT_COPY, FIRST, 0, WORD, J9_STACK_END);
    plan_load(builder, FIRST, THREAD, layout->thread.entry);
    unsigned again = plan_add(builder, SNAPSHOT_JUMP_IF_ZERO, FIRST, 0, 0, 0);
    plan_add(builder, SNAPSHOT_COPY, FIRST, 0, layout->machine_sp + WORD, 0);
    plan_load(builder, FIRST, FIRST, J9_ENTRY_OLDER);
    plan_add(builder, SNAPSHOT_JUMP, 0, 0, 0, again);
    plan_land_jump(builder, again);
    plan_land_jump(builder, is_foreign);
    return depth || vm->drafts++ >= MOST_DRAFTS;
}

uint64_t j9_thread_in_snapshot(const struct j9_vm *vm, struct remote *instant) {
    size_t place = 0;
    uint64_t thread = 0, word;
    for (uint64_t piece; instant && (piece = snapshot_next_piece(instant, &place));)
        if (remote_read_pointer(instant, piece + J9_THREAD_VM, &word) && word == vm->address)
            thread = piece;
    return thread;
}

// OpenJ9, the JVM of IBM Semeru. Java frames are on a stack of their own, which the mode "outside"
// walks. The modes "headers" and "map" end a stack at its first Java frame. "headers" names that
// frame from the code cache, as laid out in runtime/compiler/runtime/J9CodeCache.cpp. "map" names
// it from the perf map.
#include "runtime/runtime.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/java_name.h"
#include "runtime/openj9/frames.h"
#include "runtime/openj9/headers.h"
#include "runtime/openj9/name.h"
#include "runtime/openj9/newest.h"
#include "runtime/openj9/threads.h"
#include "unwind/native.h"

enum {
    INTERPRETER_GLUE_SIZE = 128, // on either side of the place where it is entered again
    SMALLEST_INTERPRETER = 16 << 10,
};

struct instance {
    struct remote_cache *pages;
    struct j9_vm *vm;     // NULL unless Java stacks are walked
    struct frame sampled; // of the walk in progress
    bool is_walk_new;
    bool reads_headers;
    struct openj9_headers headers;
};

static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    (void)image, (void)loaded;
    return text_starts_with(file_name, "libj9vm") && !text_starts_with(file_name, "libj9vmchk");
}

// A JVM whose layout is not understood still has its compiled methods named.
static struct error *attach(void *loaded, const struct runtime_process *process, void **attached) {
    (void)loaded;
    bool is_outside = strcmp(process->mode, "outside") == 0;
    uint64_t address = 0;
    struct j9_layout layout;
    struct error *error =
        is_outside ? j9_layout_find(process->live, process->pid, &address, &layout) : NULL;
    if (error && strcmp(error->code, "starting") == 0)
        return error;
    struct instance *instance = xcalloc(1, sizeof *instance);
    instance->pages = process->pages;
    if (is_outside && !error)
        instance->vm = j9_vm_open(address, &layout, process->live, &process->pages->remote,
                                  process->wants_lines);
    instance->reads_headers = error || strcmp(process->mode, "headers") == 0;
    instance->headers.pid = process->pid;
    *attached = instance;
    return error;
}

static void begin_segment(void *untyped) {
    struct instance *instance = untyped;
    openj9_headers_free(&instance->headers);
}

static void detach(void *untyped) {
    struct instance *instance = untyped;
    begin_segment(instance);
    j9_vm_close(instance->vm);
    free(instance);
}

static void begin_batch(void *untyped) {
    struct instance *instance = untyped;
    openj9_headers_begin_batch(&instance->headers);
    if (instance->vm)
        j9_vm_begin_batch(instance->vm);
}

static bool plan_snapshot(void *untyped, struct plan_builder *builder) {
    const struct instance *instance = untyped;
    return instance->vm && j9_threads_plan(instance->vm, builder);
}

static uint64_t thread_word(void *untyped, struct thread_query query) {
    const struct instance *instance = untyped;
    return j9_threads_find(instance->vm, query);
}

static bool name_thread(void *untyped, struct thread_query query, struct buffer *name) {
    const struct instance *instance = untyped;
    return instance->vm && j9_threads_name(instance->vm, query, name);
}

// The interpreter's entry and the glue around the JIT's helpers are assembler routines with no
// unwind table. They swap stacks and keep the VM's thread in the frame pointer.
static bool is_glue_of(const struct code_region *region, const char *library) {
    return region->image && text_starts_with(text_base_name(region->path), library) &&
           !native_has_table(region);
}

static bool is_in_large_function(const struct walk *walk, size_t index) {
    struct code_region region;
    uint64_t address, start, end;
    return walk->find_code(walk->context, walk->frames.items[index].address - (index > 0),
                           &region) &&
           region.image &&
           elf_image_address_of_offset(region.image, region.file_offset, &address) &&
           elf_image_find_bounds(region.image, address, &start, &end) &&
           end - start >= SMALLEST_INTERPRETER;
}

// Removes the interpreter's own frames, which are the last ones, since the Java method replaces
// them. They are one huge function, and a small caller unless the C++ compiler has merged the two.
static void drop_interpreter_frames(struct walk *walk) {
    if (!walk->frames.count)
        return;
    bool is_merged = is_in_large_function(walk, --walk->frames.count);
    if (!is_merged && walk->frames.count)
        walk->frames.count--;
}

static void begin_walk(void *untyped) {
    ((struct instance *)untyped)->is_walk_new = true;
}

static enum step step(void *untyped, struct walk *walk) {
    struct instance *instance = untyped;
    struct j9_vm *vm = instance->vm;
    if (instance->is_walk_new)
        instance->sampled = walk->frame;
    instance->is_walk_new = false;
    uint64_t pc = frame_pc(&walk->frame) - !walk->frame.interrupted;
    struct code_region region;
    if (!vm || !walk->find_code(walk->context, pc, &region))
        return STEP_NOT_MINE;
    enum j9_place place;
    if (pc - vm->interpreter_glue + INTERPRETER_GLUE_SIZE < UINT64_C(2) * INTERPRETER_GLUE_SIZE &&
        is_glue_of(&region, "libj9vm"))
        place = J9_IN_INTERPRETER;
    else if (j9_is_in_code_cache(vm, walk, pc))
        place = J9_IN_CODE_CACHE;
    else if (is_glue_of(&region, "libj9jit"))
        place = J9_IN_GLUE;
    else
        return STEP_NOT_MINE;
    if (place == J9_IN_INTERPRETER)
        drop_interpreter_frames(walk);
    return j9_walk_java(vm, walk, place, &instance->sampled) ? STEP_ENDED : STEP_NOT_MINE;
}

// This ends the walk by itself, so there is no frame to go on from.
static bool bridge_gap(void *untyped, struct walk *walk) {
    struct instance *instance = untyped;
    if (instance->vm && !walk->rooted)
        j9_walk_java(instance->vm, walk, J9_IN_UNKNOWN_CODE, &instance->sampled);
    return false;
}

// Ends the stack at its first frame of compiled code or glue. The native unwinder cannot find the
// caller of such a frame, so any frames above it are wrong.
static void cut_at_java(struct walk *walk) {
    for (size_t index = 0; index < walk->frames.count; index++) {
        const struct walked_frame *frame = &walk->frames.items[index];
        struct code_region region;
        if (frame->label ||
            !walk->find_code(walk->context, frame->address - (index > 0), &region) ||
            (region.image && !is_glue_of(&region, "libj9")))
            continue;
        walk->frames.count = index + 1;
        if (index && is_glue_of(&region, "libj9vm")) {
            walk->frames.count--;
            drop_interpreter_frames(walk);
            walk_add_label(walk, &J9_UNKNOWN_INTERPRETED);
        }
        walk->has_gap = true;
        walk->ending = "[truncated]";
        return;
    }
}

static bool end_walk(void *untyped, struct walk *walk) {
    struct instance *instance = untyped;
    if (!instance->vm) {
        cut_at_java(walk);
        return false;
    }
    if (!j9_vm_freed_meanwhile(instance->vm))
        return false;
    remote_cache_free(instance->pages);
    return true;
}

static void name_code(void *untyped, uint64_t address, const struct code_region *region,
                      uint64_t time, struct symbol_sink sink) {
    (void)region;
    struct instance *instance = untyped;
    instance->headers.sink = sink;
    if (instance->reads_headers)
        openj9_headers_visit(&instance->headers, &instance->pages->remote, address, time,
                             clock_now());
}

static const struct activity_rule ACTIVITIES[] = {
    {BY_THREAD, "GC Worker*", ACTIVITY_GC, false},
    {BY_THREAD, "GC Slave*", ACTIVITY_GC, false},
    {BY_THREAD, "JIT Compilation*", ACTIVITY_JIT, false},
    {BY_MODULE, "libj9gc*", ACTIVITY_GC, false},
    {BY_MODULE, "libj9*", ACTIVITY_RUNTIME, false},
    JAVA_LIBRARY_RULES,
    {0},
};

const struct runtime openj9_runtime = {
    .name = "openj9",
    .lacks_frame_pointers = true,
    .dialect = {.parse = openj9_name_parse, .measure_cut_record = openj9_measure_cut_record},
    .activities = ACTIVITIES,
    .load = load,
    .attach = attach,
    .detach = detach,
    .begin_batch = begin_batch,
    .begin_segment = begin_segment,
    .plan_snapshot = plan_snapshot,
    .thread_word = thread_word,
    .begin_walk = begin_walk,
    .step = step,
    .bridge_gap = bridge_gap,
    .end_walk = end_walk,
    .name_code = name_code,
    .name_thread = name_thread,
};

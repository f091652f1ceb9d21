// CPython. Its frames are on the heap and soon change, so only those that the BPF copier took with
// a sample are shown. The layouts are those of Include/cpython and Include/internal in each
// version, above all pycore_frame.h, pycore_interpframe_structs.h and pycore_debug_offsets.h.
#include "runtime/runtime.h"

#include "base/memory.h"
#include "elf/elf_file.h"
#include "runtime/python/name.h"
#include "runtime/python/objects.h"
#include "runtime/python/weave.h"
#include "unwind/trace.h"

struct instance {
    struct py_layout layout;
    struct py_frames frames;
    struct py_weaver weaver;
    uint64_t threads;
};

static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    (void)file_name;
    if (py_is_interpreter(image))
        *loaded = xcalloc(1, sizeof(struct py_roles));
    return *loaded != NULL;
}

static void unload(void *loaded) {
    py_roles_free(loaded);
    free(loaded);
}

static struct error *attach(void *loaded, const struct runtime_process *process, void **attached) {
    struct py_layout layout;
    TRY(py_layout_read(process->image, &layout));
    struct instance *instance = xcalloc(1, sizeof *instance);
    struct elf_symbol_table ignored;
    instance->layout = layout;
    instance->frames = (struct py_frames){.layout = &instance->layout, .process = *process};
    instance->weaver.roles = loaded;
    instance->weaver.is_stripped =
        !elf_file_find_symbol_table(elf_image_file(process->image), SHT_SYMTAB, &ignored);
    *attached = instance;
    return NULL;
}

static void detach(void *untyped) {
    struct instance *instance = untyped;
    py_frames_free(&instance->frames);
    py_weaver_free(&instance->weaver);
    free(instance);
}

static bool plan_snapshot(void *untyped, struct plan_builder *builder) {
    const struct instance *instance = untyped;
    py_frames_plan(&instance->frames, builder);
    return true;
}

// With -X perf, each call of the loop goes through a few generated instructions that keep no frame
// pointer.
static bool leave_trampoline(const struct runtime_process *process, struct walk *walk) {
    struct code_region region;
    struct frame caller;
    if (walk->frame.interrupted ||
        !walk->find_code(walk->context, frame_pc(&walk->frame), &region) || region.image)
        return false;
    struct trace_request request = {.set = NATIVE_INSTRUCTIONS,
                                    .code = walk->memory,
                                    .pc = frame_pc(&walk->frame),
                                    .start = region.start,
                                    .end = region.end};
    struct return_rule rule = trace_to_return(&request);
    if (rule.base != REGISTER_SP || rule.offset > 2 * WORD ||
        !frame_return(&walk->frame, rule, &walk->stack, &caller) ||
        !walk->find_code(walk->context, frame_pc(&caller) - 1, &region) ||
        region.image != process->image)
        return false;
    walk->frame = caller;
    return true;
}

static enum step step(void *untyped, struct walk *walk) {
    struct instance *instance = untyped;
    return leave_trampoline(&instance->frames.process, walk) ? STEP_MOVED : STEP_NOT_MINE;
}

// A stack without Python frames keeps the interpreter's native frames, from which the verdict
// detects that Python frames are missing.
static bool end_walk(void *untyped, struct walk *walk) {
    struct instance *instance = untyped;
    if (py_frames_read(&instance->frames, walk))
        py_weave(&instance->weaver, &instance->frames, walk);
    return false;
}

static bool name_thread(void *untyped, struct thread_query query, struct buffer *name) {
    struct instance *instance = untyped;
    return py_thread_name(&instance->layout, &instance->frames.process, &instance->threads,
                          query.tid, name);
}

static const struct activity_rule ACTIVITIES[] = {
    {BY_FUNCTION, PY_COLLECTING, ACTIVITY_GC, false},
    {BY_FUNCTION, "Py_Initialize*", ACTIVITY_RUNTIME, false},
    {BY_FUNCTION, "Py_Finalize*", ACTIVITY_RUNTIME, false},
    {BY_FUNCTION, "take_gil*", ACTIVITY_RUNTIME, false},
    {BY_FUNCTION, "PyEval_RestoreThread", ACTIVITY_RUNTIME, false},
    {BY_FUNCTION, PY_BUILTIN_MARK "*", ACTIVITY_LIBRARY, false},
    {BY_MODULE, PY_STANDARD_LIBRARY, ACTIVITY_LIBRARY, false},
    {BY_MODULE, PY_PACKAGES "*", ACTIVITY_LIBRARY, false},
    {BY_MODULE, "python3.?", ACTIVITY_LIBRARY, false},
    {BY_MODULE, "python3.1*", ACTIVITY_LIBRARY, false},
    {0},
};

const struct runtime python_runtime = {
    .name = "python",
    .plans_at_once = true,
    .activities = ACTIVITIES,
    .load = load,
    .unload = unload,
    .attach = attach,
    .detach = detach,
    .plan_snapshot = plan_snapshot,
    .step = step,
    .end_walk = end_walk,
    .name_thread = name_thread,
};

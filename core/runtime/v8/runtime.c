// V8, the JavaScript engine of Node.js. Its generated code keeps frame pointers, and its names come
// from the perf map or jitdump that src/logging/log.cc and src/diagnostics/perf-jit.cc write.
#include "runtime/runtime.h"

#include "base/memory.h"
#include "base/text.h"
#include "runtime/v8/name.h"
#include "unwind/native.h"

static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    (void)loaded;
    uint64_t address;
    return text_starts_with(file_name, "libnode.so") ||
           (text_starts_with(file_name, "node") &&
            elf_image_find_export(image, "node_module_register", &address));
}

// An instance is only the set of runtimes in V8's own file.
static struct error *attach(void *loaded, const struct runtime_process *process, void **instance) {
    (void)loaded;
    runtime_set *own = xcalloc(1, sizeof *own);
    *own = runtime_file_of(process->image, "")->runtimes;
    *instance = own;
    return NULL;
}

// The builtins, among them the interpreter, are a part of V8's file that no unwind table covers.
// They keep frame pointers.
static bool bridge_gap(void *instance, struct walk *walk) {
    const runtime_set *own = instance;
    struct code_region region;
    if (walk->rooted ||
        !walk->find_code(walk->context, frame_pc(&walk->frame) - !walk->frame.interrupted,
                         &region) ||
        !region.image || runtime_file_of(region.image, region.path)->runtimes != *own ||
        native_has_table(&region))
        return false;
    walk->ending = NULL;
    return native_follow_frame_pointer(walk);
}

static const struct activity_rule ACTIVITIES[] = {
    {BY_FUNCTION, "v8::internal::Heap::Collect*", ACTIVITY_GC, false},
    {BY_FUNCTION, "v8::internal::Scaveng*", ACTIVITY_GC, false},
    {BY_FUNCTION, "v8::internal::ConcurrentMark*", ACTIVITY_GC, false},
    {BY_FUNCTION, "v8::internal::compiler::*", ACTIVITY_JIT, false},
    {BY_FUNCTION, "v8::internal::maglev::*", ACTIVITY_JIT, false},
    {BY_FUNCTION, "v8::*", ACTIVITY_RUNTIME, false},
    {BY_FUNCTION, "node::*", ACTIVITY_RUNTIME, false},
    {BY_FUNCTION, "* (node:*", ACTIVITY_LIBRARY, false},
    {0},
};

const struct runtime v8_runtime = {
    .name = "node",
    .dialect = {.parse = v8_name_parse},
    .activities = ACTIVITIES,
    .load = load,
    .attach = attach,
    .detach = free,
    .bridge_gap = bridge_gap,
};

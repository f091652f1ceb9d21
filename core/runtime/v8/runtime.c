// V8, the JavaScript engine of Node.js. Its generated code keeps frame pointers, and its names come
// from the perf map or jitdump that src/logging/log.cc and src/diagnostics/perf-jit.cc write.
#include "runtime/runtime.h"

#include "base/text.h"
#include "runtime/v8/name.h"

static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    (void)loaded;
    uint64_t address;
    return text_starts_with(file_name, "libnode.so") ||
           (text_starts_with(file_name, "node") &&
            elf_image_find_export(image, "node_module_register", &address));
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
};

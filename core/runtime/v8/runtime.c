// V8, the JavaScript engine of Node.js. Its generated code keeps frame pointers, and its names come
// from the perf map or jitdump that src/logging/log.cc and src/diagnostics/perf-jit.cc write.
#include "runtime/runtime.h"

#include "base/text.h"

static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    (void)loaded;
    uint64_t address;
    return text_starts_with(file_name, "libnode.so") ||
           (text_starts_with(file_name, "node") &&
            elf_image_find_export(image, "node_module_register", &address));
}

const struct runtime v8_runtime = {
    .name = "node",
    .load = load,
};

// .NET's CoreCLR. Its generated code keeps frame pointers, and its names come from the runtime's
// own traces, as src/coreclr/vm/ClrEtwAll.man describes them.
#include "runtime/runtime.h"

#include "base/text.h"
#include "runtime/dotnet/name.h"

// A single-file program has the runtime linked in.
static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    (void)loaded;
    uint64_t address;
    return text_starts_with(file_name, "libcoreclr.so") ||
           elf_image_find_export(image, "DotNetRuntimeInfo", &address);
}

// It collects on the application's threads too, where only symbols tell that from its other work.
static const struct activity_rule ACTIVITIES[] = {
    {BY_THREAD, ".NET BGC*", ACTIVITY_GC, false},
    {BY_THREAD, ".NET Server GC*", ACTIVITY_GC, false},
    {BY_THREAD, ".NET Tiered*", ACTIVITY_JIT, false},
    {BY_FUNCTION, "???::gc_heap::garbage_collect*", ACTIVITY_GC, false},
    {BY_FUNCTION, "???::gc_heap::gc1*", ACTIVITY_GC, false},
    {BY_FUNCTION, "[unknown libcoreclr*", ACTIVITY_RUNTIME, true},
    {BY_MODULE, "libclrjit*", ACTIVITY_JIT, false},
    {BY_MODULE, "libcoreclr*", ACTIVITY_RUNTIME, false},
    {BY_MODULE, "libclrgc*", ACTIVITY_RUNTIME, false},
    {BY_FUNCTION, "System.*", ACTIVITY_LIBRARY, false},
    {BY_FUNCTION, "Microsoft.*", ACTIVITY_LIBRARY, false},
    {0},
};

const struct runtime dotnet_runtime = {
    .name = "dotnet",
    .dialect = {.parse = dotnet_name_parse},
    .code_heap = "/memfd:doublemapper",
    .activities = ACTIVITIES,
    .load = load,
};

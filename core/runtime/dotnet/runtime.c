// .NET's CoreCLR. Its generated code keeps frame pointers, and its names come from the runtime's
// own traces, as src/coreclr/vm/ClrEtwAll.man describes them.
#include "runtime/runtime.h"

#include "base/text.h"
#include "runtime/dotnet/name.h"
#include "runtime/dotnet/work.h"

// A single-file program has the runtime linked in.
static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    (void)loaded;
    uint64_t address;
    return text_starts_with(file_name, "libcoreclr.so") ||
           elf_image_find_export(image, "DotNetRuntimeInfo", &address);
}

const struct runtime dotnet_runtime = {
    .name = "dotnet",
    .dialect = {.parse = dotnet_name_parse},
    .code_heap = "/memfd:doublemapper",
    .activities = DOTNET_ACTIVITIES,
    .unnamed_work = &DOTNET_WORK,
    .load = load,
};

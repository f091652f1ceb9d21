// .NET's CoreCLR. Its generated code keeps frame pointers, so the native unwinder walks it. In the
// mode "outside" names are read from its memory. In "traces" they come from the runtime itself, as
// src/coreclr/vm/ClrEtwAll.man describes them.
#include "runtime/runtime.h"

#include "runtime/dotnet/clr.h"
#include "runtime/dotnet/name.h"
#include "runtime/dotnet/outside.h"
#include "runtime/dotnet/work.h"

static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    (void)loaded;
    return clr_is_runtime(image, file_name);
}

const struct runtime dotnet_runtime = {
    .name = "dotnet",
    .dialect = {.parse = dotnet_name_parse},
    .code_heap = CLR_CODE_FILE,
    .activities = DOTNET_ACTIVITIES,
    .unnamed_work = &DOTNET_WORK,
    .load = load,
    .attach = dotnet_attach,
    .detach = dotnet_detach,
    .begin_batch = dotnet_begin_batch,
    .begin_segment = dotnet_begin_segment,
    .plan_snapshot = dotnet_plan_snapshot,
    .end_walk = dotnet_end_walk,
    .name_code = dotnet_name_code,
};

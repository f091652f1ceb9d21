// Go. Its names and frame sizes come from the program's file, and the stacks that a sample did not
// land on from the BPF copier. Each other file names the sources of Go that it relies on.
#include "runtime/runtime.h"

#include "base/memory.h"
#include "runtime/go/step.h"

static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    (void)file_name, (void)loaded;
    return go_is_program(image);
}

static struct error *attach(void *loaded, const struct runtime_process *process, void **instance) {
    (void)loaded;
    if (!go_table_of(process->image))
        return error_new("unsupported", "its function table is not understood");
    struct go_walker *go = xcalloc(1, sizeof *go);
    go->process = *process;
    go->sites.wants_lines = process->wants_lines;
    *instance = go;
    return NULL;
}

static void detach(void *instance) {
    struct go_walker *go = instance;
    go_sites_free(&go->sites);
    vector_free(&go->unnamed);
    buffer_free(&go->other_stack);
    free(go);
}

static bool plan_snapshot(void *instance, struct plan_builder *builder) {
    const struct go_walker *go = instance;
    return go_thread_plan(&go->process, builder);
}

// For profiles that perf has recorded, whose names are those of the symbol table.
static const char *const THREAD_ENTRIES[] = {"runtime.goexit", "runtime.goexit.abi0", NULL};

static const struct activity_rule ACTIVITIES[] = {
    {BY_FUNCTION, "runtime.gc*", ACTIVITY_GC, false},
    {BY_FUNCTION, "runtime.bgs*", ACTIVITY_GC, false},
    {BY_FUNCTION, "runtime.*sweep*", ACTIVITY_GC, false},
    {BY_FUNCTION, "runtime.wbBufFlush*", ACTIVITY_GC, false},
    // These call the application, whose work must not count as the runtime's.
    {BY_FUNCTION, "runtime.goexit", ACTIVITY_LIBRARY, false},
    {BY_FUNCTION, "runtime.main", ACTIVITY_LIBRARY, false},
    {BY_FUNCTION, "runtime.doInit*", ACTIVITY_LIBRARY, false},
    {BY_FUNCTION, "runtime.*cgocall*", ACTIVITY_LIBRARY, false},
    {BY_FUNCTION, "runtime.call*", ACTIVITY_LIBRARY, false},
    {BY_FUNCTION, "runtime.corostart", ACTIVITY_LIBRARY, false},
    {BY_FUNCTION, "runtime.gopanic", ACTIVITY_LIBRARY, false},
    {BY_FUNCTION, "runtime.deferreturn", ACTIVITY_LIBRARY, false},
    {BY_MODULE, GO_RUNTIME_MODULE, ACTIVITY_RUNTIME, false},
    {BY_MODULE, GO_LIBRARY_MODULE, ACTIVITY_LIBRARY, false},
    {0},
};

const struct runtime go_runtime = {
    .name = "go",
    .thread_entries = THREAD_ENTRIES,
    .activities = ACTIVITIES,
    .load = load,
    .attach = attach,
    .detach = detach,
    .plan_snapshot = plan_snapshot,
    .begin_walk = go_begin_walk,
    .step = go_step,
    .find_rule = go_find_rule,
    .bridge_gap = go_bridge_gap,
    .end_walk = go_end_walk,
};

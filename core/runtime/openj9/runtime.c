// OpenJ9, the JVM of IBM Semeru. Its Java frames are on a stack of their own, so a walk ends at the
// first one. In the mode "headers" compiled methods are named from the code cache, as laid out in
// runtime/compiler/runtime/J9CodeCache.cpp; otherwise the JVM's perf map must name them.
#include "runtime/runtime.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/java_name.h"
#include "runtime/openj9/headers.h"
#include "runtime/openj9/name.h"
#include "unwind/native.h"

struct instance {
    struct remote *memory;
    bool reads_headers;
    struct openj9_headers headers;
};

static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    (void)image, (void)loaded;
    return text_starts_with(file_name, "libj9vm");
}

static struct error *attach(void *loaded, const struct runtime_process *process, void **attached) {
    (void)loaded;
    struct instance *instance = xcalloc(1, sizeof *instance);
    instance->memory = &process->pages->remote;
    instance->reads_headers = strcmp(process->mode, "headers") == 0;
    instance->headers.pid = process->pid;
    *attached = instance;
    return NULL;
}

static void begin_segment(void *untyped) {
    struct instance *instance = untyped;
    openj9_headers_free(&instance->headers);
}

static void detach(void *instance) {
    begin_segment(instance);
    free(instance);
}

static void begin_batch(void *untyped) {
    struct instance *instance = untyped;
    openj9_headers_begin_batch(&instance->headers);
}

// The interpreter's entry and the glue around the JIT's helpers are assembler routines with no
// unwind table. They swap stacks and keep the VM's thread in the frame pointer.
static bool is_glue(const struct code_region *region) {
    return text_starts_with(text_base_name(region->path), "libj9") && !native_has_table(region);
}

// No caller can be worked out for compiled code or glue, so whatever was found there is false.
static bool end_walk(void *instance, struct walk *walk) {
    (void)instance;
    for (size_t index = 0; index < walk->frames.count; index++) {
        const struct walked_frame *frame = &walk->frames.items[index];
        struct code_region region;
        if (!frame->label &&
            walk->find_code(walk->context, frame->address - (index > 0), &region) &&
            (!region.image || is_glue(&region))) {
            walk->frames.count = index + 1;
            walk->has_gap = true;
            walk->ending = "[truncated]";
        }
    }
    return false;
}

static void name_code(void *untyped, uint64_t address, uint64_t time, struct symbol_sink sink) {
    struct instance *instance = untyped;
    instance->headers.sink = sink;
    if (instance->reads_headers)
        openj9_headers_visit(&instance->headers, instance->memory, address, time, clock_now());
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
    .end_walk = end_walk,
    .name_code = name_code,
};

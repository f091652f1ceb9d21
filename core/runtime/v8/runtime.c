// V8, the JavaScript engine of Node.js. In the mode "outside" its frames are named from its heap.
// Otherwise the names come from the perf map or jitdump that src/logging/log.cc and
// src/diagnostics/perf-jit.cc write. The mode "compare" checks one against the other: it
// puts "[perf map]" and the code's address before the frames of each piece of generated code.
#include "runtime/runtime.h"

#include "base/memory.h"
#include "base/text.h"
#include "runtime/v8/function.h"
#include "runtime/v8/name.h"
#include "runtime/v8/script_list.h"
#include "runtime/v8/step.h"
#include "unwind/native.h"

static const struct symbol COMPARISON = {.kind = SYMBOL_MARKER, .name = "[perf map]"};

struct file {
    bool is_read;
    struct v8_layout layout;
};

struct instance {
    runtime_set own; // the runtimes in the ELF file that holds V8
    struct v8 v8;    // has no layout unless the heap is read
    bool is_readable, compares;
};

static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    uint64_t address;
    if (text_starts_with(file_name, "libnode.so") ||
        (text_starts_with(file_name, "node") &&
         elf_image_find_export(image, "node_module_register", &address)))
        *loaded = xcalloc(1, sizeof(struct file));
    return *loaded != NULL;
}

// A version that is not understood still gets its stacks walked, for a perf map to name.
static struct error *attach(void *loaded, const struct runtime_process *process, void **attached) {
    struct file *file = loaded;
    struct instance *instance = xcalloc(1, sizeof *instance);
    *attached = instance;
    instance->own = runtime_file_of(process->image, "")->runtimes;
    if (strcmp(process->mode, "map") == 0)
        return NULL;
    struct error *error =
        file->is_read ? NULL : v8_layout_read(elf_image_file(process->image), &file->layout);
    file->is_read = !error;
    instance->v8 = (struct v8){.layout = error ? NULL : &file->layout,
                               .live = process->live,
                               .pages = &process->pages->remote,
                               .wants_lines = process->wants_lines};
    instance->compares = strcmp(process->mode, "compare") == 0;
    return error;
}

static void drop_caches(struct v8 *v8) {
    arena_free(&v8->arena);
    interner_free(&v8->identities);
    id_map_free(&v8->scripts);
    id_map_free(&v8->functions);
    id_map_free(&v8->owners);
    id_map_free(&v8->codes);
    id_map_free(&v8->sites);
    id_map_free(&v8->interpreter_calls);
}

static void detach(void *untyped) {
    struct instance *instance = untyped;
    drop_caches(&instance->v8);
    interner_free(&instance->v8.labels);
    free(instance);
}

static void begin_batch(void *untyped) {
    struct v8 *v8 = &((struct instance *)untyped)->v8;
    v8->batch++;
    v8->source_reads = 0;
}

static bool plan_snapshot(void *untyped, struct plan_builder *builder) {
    const struct instance *instance = untyped;
    if (instance->v8.layout)
        v8_function_plan(instance->v8.layout, builder);
    return true;
}

static void begin_walk(void *untyped) {
    struct v8 *v8 = &((struct instance *)untyped)->v8;
    if (v8->arena.total + v8->identities.arena.total > V8_LARGEST_CACHE)
        drop_caches(v8);
}

// The builtins, among them the interpreter, are a part of V8's file that no unwind table covers.
// V8 maps that part a second time, next to its generated code, so no one bias fits the file.
static bool is_builtin(const struct instance *instance, const struct code_region *region) {
    return region->image &&
           runtime_file_of(region->image, region->path)->runtimes == instance->own &&
           !native_has_table(region);
}

static bool find_region(const struct walk *walk, struct code_region *region) {
    return walk->find_code(walk->context, frame_pc(&walk->frame) - !walk->frame.interrupted,
                           region);
}

static enum step step(void *untyped, struct walk *walk) {
    struct instance *instance = untyped;
    struct code_region region;
    if (!walk->frames.count)
        instance->v8.sampled_fp = frame_fp(&walk->frame);
    if (!instance->v8.layout || !find_region(walk, &region) ||
        (region.image && !is_builtin(instance, &region)))
        return STEP_NOT_MINE;
    uint64_t pc = frame_pc(&walk->frame), word;
    instance->is_readable = instance->is_readable || remote_read(instance->v8.live, pc, &word, 1);
    if (!instance->is_readable)
        return STEP_NOT_MINE;
    pc += walk->frame.interrupted;
    instance->v8.roots = walk->frame.registers[V8_ROOT_REGISTER];
    enum step result = v8_step(&instance->v8, walk, &region);
    if (instance->compares && result != STEP_NOT_MINE && !region.image) {
        vector_push(&walk->frames, (struct walked_frame){.address = pc});
        walk_add_label(walk, &COMPARISON);
    }
    return result;
}

// Builtins keep frame pointers.
static bool bridge_gap(void *instance, struct walk *walk) {
    struct code_region region;
    if (walk->rooted || !find_region(walk, &region) || !is_builtin(instance, &region))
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
    .unload = free,
    .attach = attach,
    .detach = detach,
    .begin_batch = begin_batch,
    .plan_snapshot = plan_snapshot,
    .begin_walk = begin_walk,
    .step = step,
    .bridge_gap = bridge_gap,
};

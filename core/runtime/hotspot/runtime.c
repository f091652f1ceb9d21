// HotSpot, the JVM of OpenJDK 8 and later. It describes its own structures in the tables of
// src/hotspot/share/runtime/vmStructs.cpp, and its frames are laid out as in
// src/hotspot/cpu/x86/frame_x86.hpp and src/hotspot/cpu/aarch64/frame_aarch64.hpp.
#include "runtime/runtime.h"

#include "base/interner.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/hotspot/agent_stream.h"
#include "runtime/hotspot/jvm.h"
#include "runtime/hotspot/jvm_alloc.h"
#include "runtime/hotspot/jvm_locks.h"
#include "runtime/hotspot/jvm_state.h"
#include "runtime/hotspot/name.h"
#include "runtime/java_name.h"
#include "runtime/labels.h"

// Finding a symbol reads libjvm.so's whole table, so each is sought once for all its processes.
struct library {
    struct elf_image *image;
    struct interner names;
    VECTOR(uint64_t) addresses; // of each name; 0 if it is absent
};

struct instance {
    struct library *library;
    uint64_t bias;
    struct jvm *jvm;
    struct java_entry entry; // of the walk in progress
    bool is_probed;          // each sample is a call in its allocator
    struct jvm_alloc alloc;
};

// OpenJ9 has a libjvm.so too, but not these tables.
static bool load(struct elf_image *image, const char *file_name, void **loaded) {
    uint64_t address;
    if (!text_starts_with(file_name, "libjvm.so") ||
        !elf_image_find_symbol(image, "gHotSpotVMStructs", &address))
        return false;
    struct library *library = xcalloc(1, sizeof *library);
    library->image = image;
    *loaded = library;
    return true;
}

static void unload(void *loaded) {
    struct library *library = loaded;
    interner_free(&library->names);
    vector_free(&library->addresses);
    free(library);
}

static bool find_export(void *context, const char *name, uint64_t *address) {
    const struct instance *instance = context;
    struct library *library = instance->library;
    uint32_t id = interner_add_text(&library->names, name);
    if (id == library->addresses.count)
        vector_push(&library->addresses,
                    elf_image_find_symbol(library->image, name, address) ? *address : 0);
    *address = library->addresses.items[id] + instance->bias;
    return library->addresses.items[id] != 0;
}

static struct error *attach(void *loaded, const struct runtime_process *process, void **attached) {
    SCOPED_FREE struct instance *instance = xcalloc(1, sizeof *instance);
    *instance = (struct instance){.library = loaded, .bias = process->bias};
    struct jvm_source source = {process->live,
                                process->pages,
                                {find_export, instance},
                                process->wants_lines,
                                process->mode && strcmp(process->mode, "locks") == 0};
    instance->is_probed = process->mode && strcmp(process->mode, "allocations") == 0;
    TRY(jvm_open(&source, &instance->jvm));
    *attached = instance;
    instance = NULL;
    return NULL;
}

static void detach(void *untyped) {
    struct instance *instance = untyped;
    jvm_alloc_free(&instance->alloc);
    jvm_close(instance->jvm);
    free(instance);
}

static void begin_batch(void *untyped) {
    const struct instance *instance = untyped;
    jvm_begin_batch(instance->jvm);
}

static bool plan_snapshot(void *untyped, struct plan_builder *builder) {
    const struct instance *instance = untyped;
    if (instance->jvm->locks)
        jvm_locks_plan(instance->jvm->locks, builder);
    return jvm_virtual_plan(instance->jvm, builder);
}

static uint64_t thread_word(void *untyped, struct thread_query query) {
    const struct instance *instance = untyped;
    struct jvm_threads *threads = jvm_threads(instance->jvm);
    return threads ? jvm_threads_find(threads, query) : 0;
}

static void begin_walk(void *untyped) {
    struct instance *instance = untyped;
    instance->entry = (struct java_entry){0};
}

static enum step step(void *untyped, struct walk *walk) {
    struct instance *instance = untyped;
    if (instance->is_probed && !walk->frames.count)
        jvm_alloc_begin_walk(&instance->alloc, &walk->frame);
    if (!jvm_owns(instance->jvm, frame_pc(&walk->frame)))
        return STEP_NOT_MINE;
    instance->entry.has_earlier_java = false;
    return jvm_step(instance->jvm, walk, &instance->entry) ? STEP_MOVED : STEP_ENDED;
}

// Where native code called Java, the JVM has noted the Java frame that called that native code.
static bool bridge_gap(void *untyped, struct walk *walk) {
    struct java_entry *entry = &((struct instance *)untyped)->entry;
    if (!entry->has_earlier_java || frame_sp(&entry->earlier_java) <= frame_sp(&walk->frame))
        return false;
    walk_add_label(walk, &LABEL_NATIVE_MISSING);
    walk->frame = entry->earlier_java;
    walk->rooted = entry->has_earlier_java = false;
    walk->ending = NULL;
    return true;
}

static bool is_thread_start_code(const struct walk *walk, const struct walked_frame *frame) {
    static const char *const libraries[] = {"libjvm.so", "libjli.so",  "libc.so",
                                            "libc-",     "libpthread", "ld-musl"};
    struct code_region region;
    if (frame->label || !walk->find_code(walk->context, frame->address - 1, &region))
        return false;
    for (size_t index = 0; index < COUNT_OF(libraries); index++)
        if (text_starts_with(text_base_name(region.path), libraries[index]))
            return true;
    return false;
}

// Below its first Java method, every Java thread has the same few frames of the VM and the C
// library. They are kept only where an application's own native code called Java.
static void end_at_java_root(struct walk *walk, size_t java_frames) {
    size_t index = java_frames;
    while (index < walk->frames.count && is_thread_start_code(walk, &walk->frames.items[index]))
        index++;
    if (index < walk->frames.count)
        return;
    walk->frames.count = java_frames;
    walk->rooted = true;
    walk->ending = NULL;
}

static bool end_walk(void *untyped, struct walk *walk) {
    struct instance *instance = untyped;
    size_t java_frames = instance->entry.frames_above_root;
    if (java_frames && java_frames <= walk->frames.count)
        end_at_java_root(walk, java_frames);
    if (instance->is_probed)
        jvm_alloc_end_walk(&instance->alloc, instance->jvm, walk);
    if (instance->jvm->locks)
        jvm_locks_mark(instance->jvm->locks, walk);
    return jvm_unloaded_meanwhile(instance->jvm);
}

static struct error *find_probes(void *untyped, struct allocator_probe probes[ALLOCATOR_PROBES]) {
    struct instance *instance = untyped;
    struct vm_exports exports = {find_export, instance};
    struct vmstructs *vm = NULL;
    TRY(vmstructs_load(instance->jvm->live, exports, &vm));
    struct error *error = jvm_alloc_find(&instance->alloc, vm, exports, probes);
    vmstructs_free(vm);
    for (size_t index = 0; !error && index < ALLOCATOR_PROBES; index++) {
        uint64_t address = probes[index].address - instance->bias, offset = 0;
        if (!elf_image_offset_of_address(instance->library->image, address, &offset))
            error = error_new("malformed", "libjvm.so's allocator is not in the file");
        probes[index].file_offset = offset;
    }
    return error;
}

static bool count_allocated(void *untyped, uint64_t *bytes) {
    struct instance *instance = untyped;
    return jvm_alloc_count(&instance->alloc, instance->jvm, bytes);
}

static bool name_thread(void *untyped, struct thread_query query, struct buffer *name) {
    struct jvm_threads *threads = jvm_threads(((const struct instance *)untyped)->jvm);
    return threads && jvm_threads_name(threads, query, name);
}

static const struct activity_rule ACTIVITIES[] = {
    {BY_THREAD, "GC Thread*", ACTIVITY_GC, false},
    {BY_THREAD, "G1 *", ACTIVITY_GC, false},
    {BY_THREAD, "ZWorker*", ACTIVITY_GC, false},
    {BY_THREAD, "ZDriver*", ACTIVITY_GC, false},
    {BY_THREAD, "ZDirector*", ACTIVITY_GC, false},
    {BY_THREAD, "Shenandoah*", ACTIVITY_GC, false},
    {BY_THREAD, "C? Compiler*", ACTIVITY_JIT, false},
    {BY_THREAD, "JVMCI*", ACTIVITY_JIT, false},
    {BY_FUNCTION, "VM_G1*Collect*", ACTIVITY_GC, false},
    {BY_FUNCTION, "VM_G1*Pause*", ACTIVITY_GC, false},
    {BY_FUNCTION, "VM_Gen*Collect*", ACTIVITY_GC, false},
    {BY_FUNCTION, "VM_Parallel*GC*", ACTIVITY_GC, false},
    {BY_FUNCTION, "VM_Parallel*Collect*", ACTIVITY_GC, false},
    {BY_FUNCTION, "VM_Serial*Collect*", ACTIVITY_GC, false},
    {BY_FUNCTION, "GCTaskThread::run*", ACTIVITY_GC, false},
    {BY_FUNCTION, "CompileBroker::compiler_thread_loop*", ACTIVITY_JIT, false},
    {BY_MODULE, "libjvm.so*", ACTIVITY_RUNTIME, false},
    JAVA_LIBRARY_RULES,
    {0},
};

const struct runtime hotspot_runtime = {
    .name = "hotspot",
    .lacks_frame_pointers = true,
    .dialect = {.parse = hotspot_name_parse},
    .formats = (const struct feed_format *const[]){&AGENT_STREAM_FORMAT, NULL},
    .thread_entries = (const char *const[]){"thread_native_entry(Thread*)", "ThreadJavaMain", NULL},
    .activities = ACTIVITIES,
    .load = load,
    .unload = unload,
    .attach = attach,
    .detach = detach,
    .begin_batch = begin_batch,
    .plan_snapshot = plan_snapshot,
    .thread_word = thread_word,
    .begin_walk = begin_walk,
    .step = step,
    .bridge_gap = bridge_gap,
    .end_walk = end_walk,
    .name_thread = name_thread,
    .find_probes = find_probes,
    .count_allocated = count_allocated,
};

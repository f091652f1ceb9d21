#include "runtime/hotspot/jvm_alloc.h"

#include "base/clock.h"
#include "base/memory.h"
#include "runtime/hotspot/jvm_method.h"

enum {
    X86_DI = 5, // holds the first argument
    MOST_TRIES = 3,
    MOST_CLASSES = 65536,
    NO_THREAD = 0
};

static const struct symbol UNKNOWN_CLASS = {.kind = SYMBOL_MARKER, .name = "[new unknown class]"};

#define IN_NEW_BUFFER "_ZN11AllocTracer27send_allocation_in_new_tlabEP5Klass"
#define OUTSIDE "_ZN11AllocTracer28send_allocation_outside_tlabEP5Klass"
#define OLD_IN_NEW_BUFFER "_ZN11AllocTracer33send_allocation_in_new_tlab_eventE11KlassHandle"
#define OLD_OUTSIDE "_ZN11AllocTracer34send_allocation_outside_tlab_eventE11KlassHandle"

// The class is always the first argument. Where no thread is passed, the size is the new buffer's.
static const struct tracer {
    const char *symbol;
    unsigned size_argument, thread_argument;
} TRACERS[][ALLOCATOR_PROBES] = {
    {{IN_NEW_BUFFER "PP12HeapWordImplmmP10JavaThread", 3, 4},
     {OUTSIDE "PP12HeapWordImplmP10JavaThread", 2, 3}},
    {{IN_NEW_BUFFER "PP12HeapWordImplmmP6Thread", 3, 4},
     {OUTSIDE "PP12HeapWordImplmP6Thread", 2, 3}},
    {{IN_NEW_BUFFER "P8HeapWordmmP6Thread", 3, 4}, {OUTSIDE "P8HeapWordmP6Thread", 2, 3}},
    {{OLD_IN_NEW_BUFFER "P8HeapWordmmP6Thread", 3, 4}, {OLD_OUTSIDE "P8HeapWordmP6Thread", 2, 3}},
    {{OLD_IN_NEW_BUFFER "mm", 1, NO_THREAD}, {OLD_OUTSIDE "m", 1, NO_THREAD}},
};

static struct probe_site find_buffer(const struct vmstructs *vm) {
    struct member buffer = jvm_member(vm, "Thread", "_tlab");
    struct member retired = jvm_member(vm, "Thread", "_allocated_bytes");
    struct member start = jvm_member(vm, "ThreadLocalAllocBuffer", "_start");
    struct member top = jvm_member(vm, "ThreadLocalAllocBuffer", "_top");
    struct member end = jvm_member(vm, "ThreadLocalAllocBuffer", "_end");
    if (!buffer.size || !retired.size || !start.size || !top.size || !end.size)
        return (struct probe_site){0};
    return (struct probe_site){.retired = (uint32_t)retired.offset,
                               .start = (uint32_t)(buffer.offset + start.offset),
                               .top = (uint32_t)(buffer.offset + top.offset),
                               .end = (uint32_t)(buffer.offset + end.offset)};
}

// Where the kernel's pt_regs has a function's argument, counted from 0.
static uint32_t probe_argument_place(unsigned number) {
    static const uint8_t x86[] = {14, 13, 12, 11, 9, 8}; // di, si, dx, cx, r8, r9
    bool is_x86 = FOR_THIS_MACHINE(true, false);
    return (uint32_t)WORD * (is_x86 ? x86[number] : number);
}

static bool find_probe(const struct jvm_alloc *alloc, struct vm_exports exports,
                       struct tracer tracer, struct allocator_probe *probe) {
    probe->site = tracer.thread_argument == NO_THREAD ? (struct probe_site){0} : alloc->buffer;
    probe->site.size_register = probe_argument_place(tracer.size_argument);
    probe->site.thread_register = probe_argument_place(tracer.thread_argument);
    uint64_t address = 0;
    bool is_found = exports.find(exports.context, tracer.symbol, &address);
    probe->address = address;
    return is_found;
}

struct error *jvm_alloc_find(struct jvm_alloc *alloc, const struct vmstructs *vm,
                             struct vm_exports exports,
                             struct allocator_probe probes[ALLOCATOR_PROBES]) {
    struct vm_flag has_buffers = {.integer = 1};
    error_free(vmstructs_flag(vm, "UseTLAB", &has_buffers));
    if (!has_buffers.integer)
        return error_new("unsupported", "with -XX:-UseTLAB, every object would hit a probe");
    alloc->buffer = find_buffer(vm);
    if (!alloc->buffer.top)
        return error_new("unsupported", "the JVM's tables do not describe its threads' buffers");
    if (!exports.find(exports.context, "_ZN13ThreadService23_exited_allocated_bytesE",
                      &alloc->ended_at))
        alloc->ended_at = 0;
    for (size_t index = 0; index < COUNT_OF(TRACERS); index++)
        if (find_probe(alloc, exports, TRACERS[index][0], &probes[0]) &&
            find_probe(alloc, exports, TRACERS[index][1], &probes[1]))
            return NULL;
    return error_new("symbols-missing", "libjvm.so has no symbols for its allocator");
}

void jvm_alloc_free(struct jvm_alloc *alloc) {
    id_map_free(&alloc->counts);
    id_map_free(&alloc->first_read);
}

// The bytes that a thread has allocated, or 0 if it has ended. As in the JVM, a buffer that is just
// being replaced is left out.
static uint64_t count_of(const struct jvm_alloc *alloc, struct jvm *jvm, uint32_t tid,
                         uint64_t thread) {
    struct reader reader = {.memory = jvm->live};
    uint64_t retired = read_word(&reader, thread + alloc->buffer.retired);
    uint64_t start = read_word(&reader, thread + alloc->buffer.start);
    uint64_t used = read_word(&reader, thread + alloc->buffer.top) - start;
    bool is_same_buffer = start && read_word(&reader, thread + alloc->buffer.start) == start;
    if (reader.failed ||
        jvm_threads_find(jvm->threads, (struct thread_query){.tid = tid}) != thread)
        return 0;
    return retired + (is_same_buffer && used <= UINT32_MAX ? used : 0);
}

// Fails if a thread or the JVM ends meanwhile.
static bool count_once(struct jvm_alloc *alloc, struct jvm *jvm, uint64_t *bytes) {
    struct reader reader = {.memory = jvm->live};
    uint64_t ended = alloc->ended_at ? read_word(&reader, alloc->ended_at) : 0, living = 0;
    const struct id_map *threads = jvm_threads_list(jvm->threads);
    if (!threads)
        return false;
    struct id_map counts = {0};
    id_map_each (slot, threads) {
        uint64_t count = count_of(alloc, jvm, (uint32_t)slot->key, slot->value);
        id_map_set(&counts, slot->key, count);
        living += count;
    }
    id_map_each (slot, &alloc->counts)
        if (!id_map_get(&counts, slot->key))
            alloc->ended += slot->value;
    id_map_free(&alloc->counts);
    alloc->counts = counts;
    *bytes = living + (alloc->ended_at ? ended : alloc->ended);
    bool has_changed = alloc->ended_at && read_word(&reader, alloc->ended_at) != ended;
    return !has_changed && !reader.failed && living;
}

bool jvm_alloc_count(struct jvm_alloc *alloc, struct jvm *jvm, uint64_t *bytes) {
    for (int tries = 0; jvm->threads && alloc->buffer.top && tries < MOST_TRIES; tries++)
        if (count_once(alloc, jvm, bytes))
            return true;
    return false;
}

static const struct symbol *class_label(struct jvm_alloc *alloc, struct jvm *jvm, uint64_t class,
                                        uint64_t time) {
    const char *name = jvm_class_name(jvm, class);
    if (!name)
        return &UNKNOWN_CLASS;
    jvm->has_read = true;
    uint64_t key = class ^ (uintptr_t)name << 16;
    struct sighting sighting = {.first_read = id_map_get(&alloc->first_read, key)};
    if (!sighting.first_read) {
        if (alloc->first_read.count >= MOST_CLASSES)
            id_map_free(&alloc->first_read);
        sighting.first_read = clock_now();
        id_map_set(&alloc->first_read, key, sighting.first_read);
    }
    if (!sighting_is_certain(&sighting, jvm->epoch.quiet_since, time))
        return &UNKNOWN_CLASS;
    jvm->scratch.size = 0;
    buffer_printf(&jvm->scratch, "[new %s]", name);
    const char *text = interner_keep(&jvm->labels, buffer_text(&jvm->scratch));
    return jvm_label(jvm, &(struct symbol){.kind = SYMBOL_MARKER, .name = text, .module = "heap"});
}

void jvm_alloc_begin_walk(struct jvm_alloc *alloc, const struct frame *probed) {
    alloc->class = probed->registers[FOR_THIS_MACHINE(X86_DI, 0)];
}

void jvm_alloc_end_walk(struct jvm_alloc *alloc, struct jvm *jvm, struct walk *walk) {
    struct walked_frame *frames = walk->frames.items;
    size_t count = walk->frames.count, java = 0;
    while (java < count && (!frames[java].label || frames[java].label->kind == SYMBOL_STUB))
        java++;
    // When the JVM allocates for itself, only the probed function's frame is replaced.
    size_t replaced = java && java < count ? java : 1;
    if (!count)
        return;
    frames[0] = (struct walked_frame){.label = class_label(alloc, jvm, alloc->class, walk->time)};
    memmove(frames + 1, frames + replaced, (count - replaced) * sizeof *frames);
    walk->frames.count -= replaced - 1;
}

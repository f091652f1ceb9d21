#include "runtime/hotspot/jvm_threads.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/hotspot/jvm_heap.h"

enum {
    MOST_THREADS = 32768
};

struct jvm_threads {
    struct remote *live;
    struct jvm_heap heap;
    struct member list, list_length, list_items; // an array, from oldest to newest
    struct member newest, next;                  // or, up to JDK 11, a chain
    struct member os_thread, tid, object, thread_class;
    bool object_is_handle;
    uint64_t name_field, peer_field; // of java.lang.Thread; 0 until the first name is read
    struct id_map known;             // tid -> JavaThread, which may have ended since
    uint64_t listed;                 // when the last search that met every thread began
};

struct jvm_threads *jvm_threads_open(const struct vmstructs *vm, const struct jvm_layout *layout,
                                     struct remote *live) {
    const struct vm_field *object = vmstructs_field(vm, "JavaThread", "_threadObj");
    struct jvm_threads found = {
        .live = live,
        .list = jvm_member(vm, "ThreadsSMRSupport", "_java_thread_list"),
        .list_length = jvm_member(vm, "ThreadsList", "_length"),
        .list_items = jvm_member(vm, "ThreadsList", "_threads"),
        .newest = jvm_member(vm, "Threads", "_thread_list"),
        .next = jvm_member(vm, "JavaThread", "_next"),
        .os_thread = jvm_member(vm, "JavaThread", "_osthread"),
        .tid = jvm_member(vm, "OSThread", "_thread_id"),
        .object = jvm_member(vm, "JavaThread", "_threadObj"),
        .thread_class = jvm_heap_known_class(vm, "Thread"),
        .object_is_handle = object && strcmp(object->type, "OopHandle") == 0,
    };
    if (!object || !found.os_thread.size || !found.tid.size || !found.thread_class.size ||
        !jvm_heap_load(vm, layout, &found.heap))
        return NULL;
    struct jvm_threads *threads = xcalloc(1, sizeof *threads);
    *threads = found;
    return threads;
}

void jvm_threads_close(struct jvm_threads *threads) {
    if (threads)
        id_map_free(&threads->known);
    free(threads);
}

static uint32_t tid_of(const struct jvm_threads *threads, uint64_t thread) {
    struct reader reader = {.memory = threads->live};
    uint64_t os_thread = read_member(&reader, thread, threads->os_thread);
    return (uint32_t)read_member(&reader, os_thread, threads->tid);
}

// From the newest thread backwards, since those met in earlier searches are remembered.
static uint64_t search(struct jvm_threads *threads, uint32_t wanted) {
    struct reader reader = {.memory = threads->live};
    uint64_t began = clock_now(), thread = 0;
    uint64_t list = read_member(&reader, 0, threads->list);
    uint64_t items = read_member(&reader, list, threads->list_items);
    uint64_t length = list ? read_member(&reader, list, threads->list_length) : MOST_THREADS;
    if (threads->known.count > MOST_THREADS)
        id_map_free(&threads->known);

    for (uint64_t met = 0; met < length && met < MOST_THREADS; met++) {
        if (list)
            thread = read_word(&reader, items + (length - 1 - met) * sizeof thread);
        else
            thread = read_member(&reader, thread, met ? threads->next : threads->newest);
        if (!thread)
            break;
        uint32_t tid = tid_of(threads, thread);
        id_map_set(&threads->known, tid, thread);
        if (tid == wanted)
            return thread;
    }
    threads->listed = began;
    return 0;
}

uint64_t jvm_threads_find(struct jvm_threads *threads, struct thread_query query) {
    uint64_t thread = id_map_get(&threads->known, query.tid);
    if (thread && tid_of(threads, thread) == query.tid)
        return thread;
    return query.seen > threads->listed ? search(threads, query.tid) : 0;
}

const struct id_map *jvm_threads_list(struct jvm_threads *threads) {
    struct reader reader = {.memory = threads->live};
    uint64_t list = read_member(&reader, 0, threads->list);
    id_map_free(&threads->known);
    search(threads, UINT32_MAX);
    return read_member(&reader, 0, threads->list) == list ? &threads->known : NULL;
}

static bool read_name(struct jvm_threads *threads, uint64_t thread, struct jvm_string *name) {
    struct jvm_heap *heap = &threads->heap;
    struct reader reader = {.memory = threads->live};
    if (!threads->name_field || !threads->peer_field) {
        uint64_t class = read_member(&reader, 0, threads->thread_class);
        threads->name_field = jvm_heap_field(heap, threads->live, class, "name");
        threads->peer_field = jvm_heap_field(heap, threads->live, class, "eetop");
    }
    uint64_t root = thread + threads->object.offset;
    if (threads->object_is_handle)
        root = read_word(&reader, root);
    uint64_t object = jvm_heap_root(heap, &reader, root);
    uint64_t string = jvm_heap_reference(heap, &reader, object + threads->name_field);
    // The object points back at its JavaThread, and whatever took its place would not.
    return threads->name_field && read_word(&reader, object + threads->peer_field) == thread &&
           jvm_heap_string(heap, threads->live, string, name) && name->length;
}

// The kernel was given modified UTF-8, in which each surrogate is a character of its own.
static bool agrees_with_kernel(const struct jvm_string *name, const char *kernel_name) {
    uint8_t bytes[KERNEL_NAME_LIMIT + 3] = {0};
    size_t size = 0;
    for (size_t index = 0; index < name->length && size < KERNEL_NAME_LIMIT; index++) {
        unsigned unit = name->units[index];
        if (unit && unit < 0x80) {
            bytes[size++] = (uint8_t)unit;
            continue;
        }
        if (unit >= 0x800)
            bytes[size++] = (uint8_t)(0xe0 | unit >> 12);
        bytes[size++] = (uint8_t)((unit >= 0x800 ? 0x80 : 0xc0) | (unit >> 6 & 0x3f));
        bytes[size++] = (uint8_t)(0x80 | (unit & 0x3f));
    }
    return strncmp((const char *)bytes, kernel_name, KERNEL_NAME_LIMIT) == 0;
}

static void append_utf8(struct buffer *out, const struct jvm_string *name) {
    for (size_t index = 0; index < name->length; index++) {
        uint16_t unit = name->units[index];
        uint16_t next = index + 1 < name->length ? name->units[index + 1] : 0;
        index += text_append_utf16(out, unit ? unit : 0xfffd, next);
    }
}

bool jvm_threads_name(struct jvm_threads *threads, struct thread_query query, struct buffer *name) {
    uint64_t thread = jvm_threads_find(threads, query);
    struct jvm_string first, second;
    if (!thread || !read_name(threads, thread, &first) || !read_name(threads, thread, &second) ||
        first.length != second.length || memcmp(first.units, second.units, sizeof first.units) != 0)
        return false;
    if (query.kernel_name && !agrees_with_kernel(&first, query.kernel_name))
        return false;
    append_utf8(name, &first);
    return true;
}

#include "runtime/hotspot/jvm_holders.h"

#include "base/clock.h"
#include "base/memory.h"
#include "runtime/hotspot/jvm_state.h"
#include "runtime/waits.h"

#define NAME_LIFETIME (100 * NS_PER_MILLISECOND)

enum {
    REST_PER_LISTING = 10, // after listing the threads, wait this many times as long
    LOCK_STACK_CAPACITY = 8,
    FIRST_JDK_WITH_HANDLES = 16,
};

struct jvm_holders jvm_holders_load(const struct vmstructs *vm, const struct jvm_heap *heap) {
    return (struct jvm_holders){.heap = heap,
                                .has_handles = heap->layout->version >= FIRST_JDK_WITH_HANDLES,
                                .object = jvm_member(vm, "JavaThread", "_threadObj"),
                                .stack_base = jvm_member(vm, "JavaThread", "_stack_base"),
                                .stack_size = jvm_member(vm, "JavaThread", "_stack_size"),
                                .lock_stack = jvm_member(vm, "JavaThread", "_lock_stack"),
                                .lock_stack_base = jvm_member(vm, "LockStack", "_base[0]"),
                                .lock_stack_top = jvm_member(vm, "LockStack", "_top")};
}

void jvm_holders_free(struct jvm_holders *holders) {
    vector_free(&holders->all);
}

static struct jvm_holder read_holder(const struct jvm_holders *holders, struct jvm *jvm,
                                     uint64_t thread) {
    struct reader reader = {.memory = jvm->live};
    struct jvm_holder holder = {.thread = thread};
    holder.stack_end = read_member(&reader, thread, holders->stack_base);
    holder.stack_start = holder.stack_end - read_member(&reader, thread, holders->stack_size);
    uint64_t root = thread + holders->object.offset;
    if (holders->has_handles)
        root = read_word(&reader, root);
    uint64_t object = jvm_heap_root(holders->heap, &reader, root);
    uint64_t id = read_word(&reader, object + holders->id_field);
    if (read_word(&reader, object + holders->peer_field) == thread)
        holder.id = id;
    holder.since = clock_now();
    return holder;
}

void jvm_holders_list(struct jvm_holders *holders, struct jvm *jvm) {
    uint64_t began = clock_now();
    const struct id_map *threads = jvm_threads_list(jvm->threads);
    if (!threads)
        return;
    SCOPED(id_map_free) struct id_map kept = {0};
    size_t count = 0;
    vector_each (holder, &holders->all) {
        if (holder->id && id_map_get(threads, holder->tid) == holder->thread) {
            id_map_set(&kept, holder->tid, true);
            holders->all.items[count++] = *holder;
        }
    }
    holders->all.count = count;
    id_map_each (slot, threads) {
        if (id_map_get(&kept, slot->key))
            continue;
        struct jvm_holder holder = read_holder(holders, jvm, slot->value);
        holder.tid = (uint32_t)slot->key;
        vector_push(&holders->all, holder);
    }
    holders->listed = began;
}

static bool list_again(struct jvm_holders *holders, struct jvm *jvm, uint64_t time) {
    uint64_t began = clock_now();
    if (time < holders->listed || began < holders->next_listing)
        return false;
    jvm_holders_list(holders, jvm);
    holders->next_listing = began + (clock_now() - began) * REST_PER_LISTING;
    return true;
}

static bool is_alive(const struct jvm_holder *holder, struct jvm *jvm) {
    return jvm_threads_find(jvm->threads, (struct thread_query){.tid = holder->tid}) ==
           holder->thread;
}

struct jvm_holder *jvm_holder_by_id(struct jvm_holders *holders, struct jvm *jvm, uint64_t id,
                                    uint64_t time) {
    for (int tries = 0; id && tries < 2; tries++) {
        vector_each (holder, &holders->all)
            if (holder->id == id)
                return holder;
        if (!list_again(holders, jvm, time))
            break;
    }
    return NULL;
}

struct jvm_holder *jvm_holder_by_address(struct jvm_holders *holders, struct jvm *jvm,
                                         uint64_t address, uint64_t time) {
    for (int tries = 0; tries < 2; tries++) {
        vector_each (holder, &holders->all) {
            bool is_in_stack = address >= holder->stack_start && address < holder->stack_end;
            if ((holder->thread == address || is_in_stack) && is_alive(holder, jvm))
                return holder;
        }
        if (!list_again(holders, jvm, time))
            break;
    }
    return NULL;
}

// The top of a thread's lock stack is an offset within the thread.
static bool has_locked(const struct jvm_holders *holders, struct jvm *jvm, uint64_t thread,
                       uint64_t object) {
    struct reader reader = {.memory = jvm->live};
    uint64_t base = holders->lock_stack.offset + holders->lock_stack_base.offset;
    uint64_t top =
        read_member(&reader, thread + holders->lock_stack.offset, holders->lock_stack_top);
    for (uint64_t at = base; at < top && at < base + LOCK_STACK_CAPACITY * sizeof object;
         at += sizeof object)
        if (read_word(&reader, thread + at) == object)
            return true;
    return false;
}

struct jvm_holder *jvm_holder_by_object(struct jvm_holders *holders, struct jvm *jvm,
                                        uint64_t object, uint64_t time) {
    for (int tries = 0; object && holders->lock_stack_base.size && tries < 2; tries++) {
        vector_each (holder, &holders->all)
            if (has_locked(holders, jvm, holder->thread, object) && is_alive(holder, jvm))
                return holder;
        if (!list_again(holders, jvm, time))
            break;
    }
    return NULL;
}

const struct symbol *jvm_holder_label(struct jvm_holder *holder, struct jvm *jvm, uint64_t time) {
    if (holder->label && time < holder->named_at + NAME_LIFETIME)
        return holder->label;
    jvm->scratch.size = 0;
    buffer_append_text(&jvm->scratch, HOLDER_MARK);
    if (jvm_threads_name(jvm->threads, (struct thread_query){.tid = holder->tid}, &jvm->scratch)) {
        buffer_append_char(&jvm->scratch, ']');
        const char *name = interner_keep(&jvm->labels, buffer_text(&jvm->scratch));
        holder->label = jvm_label(
            jvm, &(struct symbol){.kind = SYMBOL_MARKER, .name = name, .module = LOCKS_MODULE});
        holder->named_at = time;
    }
    return holder->label;
}

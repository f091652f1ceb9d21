// The forms of a monitor's owner are those of src/hotspot/share/runtime/objectMonitor.hpp.
#include "runtime/hotspot/jvm_locks.h"

#include "base/memory.h"
#include "base/text.h"
#include "runtime/hotspot/jvm_machine.h"
#include "runtime/hotspot/jvm_method.h"
#include "runtime/waits.h"

enum {
    // The owner has locked the object without a monitor, and has not noticed this one yet.
    ANONYMOUS_OWNER = 1,
};

struct jvm_locks {
    struct jvm *jvm;
    struct jvm_heap heap;
    struct jvm_holders holders;
    bool has_owner_ids;
    struct member pending_monitor, thread_object; // of a JavaThread
    struct member owner, stack_locker, locked;    // of an ObjectMonitor
    struct member thread_class, mirrored;         // the last holds an offset in a Class
    uint64_t blocker_field;                       // of java.lang.Thread; 0 until it is known
    uint64_t mirrored_field, reference_size;
    uint64_t owner_field; // of AbstractOwnableSynchronizer, which has no other
};

struct jvm_locks *jvm_locks_open(struct jvm *jvm, const struct vmstructs *vm) {
    SCOPED_FREE struct jvm_locks *locks = xcalloc(1, sizeof *locks);
    *locks = (struct jvm_locks){
        .jvm = jvm,
        .has_owner_ids = vmstructs_field(vm, "JavaThread", "_monitor_owner_id") != NULL,
        .pending_monitor = jvm_member(vm, "JavaThread", "_current_pending_monitor"),
        .thread_object = jvm_member(vm, "JavaThread", "_vthread"),
        .owner = jvm_member(vm, "ObjectMonitor", "_owner"),
        .stack_locker = jvm_member(vm, "ObjectMonitor", "_stack_locker"),
        .locked = jvm_member(vm, "ObjectMonitor", "_object"),
        .thread_class = jvm_heap_known_class(vm, "Thread"),
        .mirrored = jvm_member(vm, "java_lang_Class", "_klass_offset"),
    };
    if (!jvm->threads || !jvm_heap_load(vm, &jvm->layout, &locks->heap) ||
        !locks->pending_monitor.size || !locks->owner.size || !locks->locked.size)
        return NULL;
    locks->holders = jvm_holders_load(vm, &locks->heap);
    if (!locks->thread_object.size)
        locks->thread_object = locks->holders.object;
    locks->reference_size = locks->heap.references.is_used ? sizeof(uint32_t) : WORD;
    uint64_t header = jvm_heap_header_size(&locks->heap);
    locks->owner_field = header + header % locks->reference_size;
    struct jvm_locks *opened = locks;
    locks = NULL;
    return opened;
}

void jvm_locks_close(struct jvm_locks *locks) {
    if (locks)
        jvm_holders_free(&locks->holders);
    free(locks);
}

static bool study(struct jvm_locks *locks) {
    struct remote *live = locks->jvm->live;
    struct reader reader = {.memory = live};
    uint64_t class = read_member(&reader, 0, locks->thread_class);
    locks->mirrored_field = read_member(&reader, 0, locks->mirrored);
    locks->holders.id_field = jvm_heap_field(&locks->heap, live, class, "tid");
    locks->holders.peer_field = jvm_heap_field(&locks->heap, live, class, "eetop");
    if (!locks->holders.id_field || !locks->holders.peer_field)
        return false;
    locks->blocker_field = jvm_heap_field(&locks->heap, live, class, "parkBlocker");
    jvm_holders_list(&locks->holders, locks->jvm);
    return locks->blocker_field;
}

// The values of the plan.
enum {
    THREAD,
    PLACE
};

// Adds steps that copy a field of the object at `from`, and load that field into PLACE.
static void plan_follow(struct plan_builder *builder, uint8_t from, uint64_t size, uint64_t field) {
    plan_add(builder, SNAPSHOT_COPY, from, 0, size, field);
    plan_add(builder, SNAPSHOT_LOAD, PLACE, from, size, field);
}

static void plan_root(const struct jvm_locks *locks, struct plan_builder *builder, uint8_t from,
                      uint64_t field) {
    plan_follow(builder, from, WORD, field);
    if (locks->holders.has_handles)
        plan_follow(builder, PLACE, WORD, 0);
    if (!locks->heap.references.is_used) // a root is never compressed, but it may have a colour
        jvm_heap_plan_reference(&locks->heap, locks->jvm->live, builder, PLACE);
}

static void plan_reference(const struct jvm_locks *locks, struct plan_builder *builder,
                           uint64_t field) {
    plan_follow(builder, PLACE, locks->reference_size, field);
    jvm_heap_plan_reference(&locks->heap, locks->jvm->live, builder, PLACE);
}

void jvm_locks_plan(struct jvm_locks *locks, struct plan_builder *builder) {
    if (!locks->blocker_field && !study(locks))
        return;
    uint64_t header = jvm_heap_header_size(&locks->heap);
    plan_add(builder, SNAPSHOT_THREAD_WORD, THREAD, 0, 0, 0);
    plan_follow(builder, THREAD, WORD, locks->pending_monitor.offset);
    unsigned without_monitor = plan_add(builder, SNAPSHOT_JUMP_IF_ZERO, PLACE, 0, 0, 0);
    plan_add(builder, SNAPSHOT_COPY, PLACE, 0, WORD, locks->owner.offset);
    if (locks->stack_locker.size)
        plan_add(builder, SNAPSHOT_COPY, PLACE, 0, WORD, locks->stack_locker.offset);
    plan_root(locks, builder, PLACE, locks->locked.offset);
    plan_add(builder, SNAPSHOT_COPY, PLACE, 0, header, 0);
    plan_add(builder, SNAPSHOT_COPY, PLACE, 0, WORD, locks->mirrored_field);
    plan_land_jump(builder, without_monitor);

    plan_root(locks, builder, THREAD, locks->thread_object.offset);
    plan_reference(locks, builder, locks->blocker_field);
    plan_add(builder, SNAPSHOT_COPY, PLACE, 0, header, 0);
    plan_reference(locks, builder, locks->owner_field);
    plan_add(builder, SNAPSHOT_COPY, PLACE, 0, WORD, locks->holders.id_field);
    plan_add(builder, SNAPSHOT_COPY, PLACE, 0, WORD, locks->holders.peer_field);
}

struct awaited {
    const char *class, *suffix;
    struct jvm_holder *holder;
};

static uint64_t read_root(const struct jvm_locks *locks, struct reader *reader, uint64_t field) {
    return jvm_heap_root(&locks->heap, reader,
                         locks->holders.has_handles ? read_word(reader, field) : field);
}

// Whether the thread is still waiting for the monitor, and the monitor still has the same owner.
static bool is_still_held(const struct jvm_locks *locks, uint64_t thread, uint64_t monitor,
                          uint64_t owner) {
    struct reader now = {.memory = locks->jvm->live};
    return read_word(&now, monitor + locks->owner.offset) == owner &&
           read_word(&now, thread + locks->pending_monitor.offset) == monitor;
}

// Finds a monitor's owner. A monitor is anonymous only from its creation until its first owner
// notices it. So if it is still anonymous, the thread that has the object on its lock stack has
// held the lock the whole time.
static struct jvm_holder *find_owner(struct jvm_locks *locks, struct walk *walk, uint64_t thread,
                                     uint64_t monitor) {
    struct jvm_holders *holders = &locks->holders;
    struct reader then = {.memory = walk->instant}, now = {.memory = locks->jvm->live};
    uint64_t owner = read_word(&then, monitor + locks->owner.offset), address = owner;
    if (owner != ANONYMOUS_OWNER && locks->has_owner_ids)
        return jvm_holder_by_id(holders, locks->jvm, owner, walk->time);
    if (owner == ANONYMOUS_OWNER)
        address = read_member(&then, monitor, locks->stack_locker);
    struct jvm_holder *holder = NULL;
    if (address >= COPIER_PAGE) {
        holder = jvm_holder_by_address(holders, locks->jvm, address, walk->time);
        if (!holder || holder->since <= walk->time)
            return holder;
    } else if (owner == ANONYMOUS_OWNER && is_still_held(locks, thread, monitor, owner)) {
        uint64_t object = read_root(locks, &now, monitor + locks->locked.offset);
        holder = jvm_holder_by_object(holders, locks->jvm, object, walk->time);
    }
    return holder && is_still_held(locks, thread, monitor, owner) ? holder : NULL;
}

// The name of the object's class. NULL if nothing was copied at that address, or it is no object.
static const char *name_class(struct jvm_locks *locks, struct walk *walk, uint64_t object) {
    struct reader then = {.memory = walk->instant}, now = jvm_reader(locks->jvm);
    uint64_t class = jvm_heap_copied_class(&locks->heap, &then, &now, object);
    return then.failed ? NULL : jvm_class_name(locks->jvm, class);
}

static struct awaited read_monitor(struct jvm_locks *locks, struct walk *walk, uint64_t thread,
                                   uint64_t monitor) {
    struct reader then = {.memory = walk->instant};
    uint64_t object = read_root(locks, &then, monitor + locks->locked.offset);
    struct awaited awaited = {name_class(locks, walk, object), "", NULL};
    if (!awaited.class)
        return awaited;
    if (locks->mirrored_field && strcmp(awaited.class, "java.lang.Class") == 0) {
        const char *mirrored =
            jvm_class_name(locks->jvm, read_word(&then, object + locks->mirrored_field));
        if (mirrored)
            awaited = (struct awaited){mirrored, ".class", NULL};
    }
    awaited.holder = find_owner(locks, walk, thread, monitor);
    return awaited;
}

// Reads the object that a parked thread waits for: a lock, a condition or a future.
static struct awaited read_blocker(struct jvm_locks *locks, struct walk *walk, uint64_t thread) {
    const struct jvm_heap *heap = &locks->heap;
    struct reader then = {.memory = walk->instant}, now = jvm_reader(locks->jvm);
    uint64_t self = read_root(locks, &then, thread + locks->thread_object.offset);
    uint64_t blocker = jvm_heap_copied_reference(heap, &then, &now, self + locks->blocker_field);
    const char *name = blocker ? name_class(locks, walk, blocker) : NULL;
    if (!name || !text_starts_with(name, "java.util.concurrent."))
        return (struct awaited){0};
    struct awaited awaited = {name, "", NULL};
    if (strstr(name, ".Semaphore$") || text_ends_with(name, ".StampedLock"))
        return awaited;
    if (!strstr(name, ".locks.Reentrant"))
        return (struct awaited){0};
    uint64_t owner = jvm_heap_copied_reference(heap, &then, &now, blocker + locks->owner_field);
    uint64_t id = read_word(&then, owner + locks->holders.id_field);
    uint64_t peer = read_word(&then, owner + locks->holders.peer_field);
    struct jvm_holder *holder =
        peer ? jvm_holder_by_id(&locks->holders, locks->jvm, id, walk->time) : NULL;
    if (holder && holder->thread == peer)
        awaited.holder = holder;
    return awaited;
}

// The plan's first copy is of a field of the thread. Another runtime's may come before it.
static uint64_t find_thread(const struct jvm_locks *locks, struct remote *instant) {
    uint64_t piece, word;
    for (size_t place = 0; (piece = snapshot_next_piece(instant, &place));) {
        uint64_t thread = piece - locks->pending_monitor.offset;
        if (remote_read(instant, thread + locks->thread_object.offset, &word, sizeof word))
            return thread;
    }
    return 0;
}

static void add_leaf(struct walk *walk, const struct symbol *label) {
    walk_add_label(walk, label);
    struct walked_frame *frames = walk->frames.items;
    memmove(frames + 1, frames, (walk->frames.count - 1) * sizeof *frames);
    frames[0] = (struct walked_frame){.label = label};
}

void jvm_locks_mark(struct jvm_locks *locks, struct walk *walk) {
    struct jvm *jvm = locks->jvm;
    uint64_t thread = walk->instant && locks->blocker_field ? find_thread(locks, walk->instant) : 0;
    if (!thread)
        return;
    struct reader then = {.memory = walk->instant};
    uint64_t monitor = read_word(&then, thread + locks->pending_monitor.offset);
    struct awaited awaited =
        monitor ? read_monitor(locks, walk, thread, monitor) : read_blocker(locks, walk, thread);
    if (!awaited.class)
        return;
    jvm->scratch.size = 0;
    buffer_printf(&jvm->scratch, LOCK_MARK "%s%s]", awaited.class, awaited.suffix);
    const char *name = interner_keep(&jvm->labels, buffer_text(&jvm->scratch));
    add_leaf(walk,
             jvm_label(jvm, &(struct symbol){
                                .kind = SYMBOL_MARKER, .name = name, .module = LOCKS_MODULE}));
    bool is_other = awaited.holder && awaited.holder->thread != thread;
    const struct symbol *held = is_other ? jvm_holder_label(awaited.holder, jvm, walk->time) : NULL;
    if (held)
        add_leaf(walk, held);
}

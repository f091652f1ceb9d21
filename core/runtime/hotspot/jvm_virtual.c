// The layouts are those of continuationEntry.hpp and stackChunkFrameStream.inline.hpp in
// src/hotspot/share/runtime, and of stackChunkFrameStream_*.inline.hpp in src/hotspot/cpu.
#include "runtime/hotspot/jvm_virtual.h"

#include "base/memory.h"
#include "base/text.h"
#include "runtime/hotspot/jvm_machine.h"
#include "runtime/hotspot/jvm_method.h"
#include "runtime/hotspot/jvm_site.h"
#include "runtime/java_name.h"
#include "runtime/labels.h"

// Words of a ContinuationEntry, which fills the frame in which the carrier entered the thread.
// In some builds of the JVM, one more word comes before these.
enum {
    ENTRY_PARENT = 0,
    ENTRY_CONTINUATION = 1,
    ENTRY_FLAGS_AND_ARGUMENTS = 3,
    ENTRY_WORDS = 7,
};

enum {
    FRAME_RECORD = 2 * WORD,
    MOST_KNOWN_CLASSES = 256,
    MOST_ARGUMENT_WORDS = 512,
    LARGEST_RUN_FRAME = 1024,
    MOST_CHUNKS = 256,
    LARGEST_CHUNK = 1 << 20,
    MONITORENTER = 194,
};

// The older ZGC has one object at several addresses, which differ above these bits.
#define BELOW_COLOURS ((UINT64_C(1) << 42) - 1)
#define CONTINUATION "jdk.internal.vm.Continuation"

static const struct symbol FRAMES_IN_HEAP = {.kind = SYMBOL_MARKER, .name = "[frames in the heap]"};

// Labels the continuation's entry frame. The return barrier has replaced the return address that
// would name it.
static const struct symbol *label_entry(struct jvm *jvm) {
    jvm->scratch.size = 0;
    java_name_append(&jvm->scratch, span_of("jdk/internal/vm/Continuation"),
                     span_of("enterSpecial"), span_of("(Ljdk/internal/vm/Continuation;ZZ)V"));
    struct symbol label = {.kind = SYMBOL_JIT,
                           .name = interner_keep(&jvm->labels, buffer_text(&jvm->scratch)),
                           .tier = interner_keep(&jvm->labels, "native")};
    if (jvm->wants_lines)
        label.file = interner_keep(&jvm->labels, "Continuation.java");
    return jvm_label(jvm, &label);
}

void jvm_virtual_load(struct jvm *jvm, const struct vmstructs *vm) {
    struct jvm_virtual *virtual = &jvm->virtual;
    uint64_t size;
    if (!vmstructs_type_size(vm, "ContinuationEntry", &size))
        size = ENTRY_WORDS * WORD;
    virtual->entry_size = (size + 15) & ~UINT64_C(15);
    virtual->entry_label = label_entry(jvm);
    if (jvm_heap_load(vm, &jvm->layout, &virtual->heap))
        virtual->first_known_class = jvm_heap_known_class(vm, "Object");
}

// The tables name only the first few of the JVM's array of well-known classes.
static uint64_t find_class(struct jvm *jvm, const char *name) {
    const __typeof__(jvm->layout.method) *fields = &jvm->layout.method;
    for (uint64_t index = 0; index < MOST_KNOWN_CLASSES; index++) {
        struct reader reader = jvm_reader(jvm);
        uint64_t class = read_word(&reader, jvm->virtual.first_known_class.offset + index * WORD);
        uint64_t symbol = read_member(&reader, class, fields->class_name);
        if (jvm_heap_symbol_is(&jvm->virtual.heap, &reader, symbol, name))
            return class;
    }
    return 0;
}

// Most JDKs' tables lack this offset, but the barrier begins by loading that field of the thread.
static uint64_t find_thread_entry(struct reader *reader, uint64_t barrier) {
    uint64_t code = read_word(reader, barrier);
    if (HAS_LINK_REGISTER) // ldr x8, [x28, #offset]
        return (code & 0xffc003ff) == 0xf9400388 ? (code >> 10 & 0xfff) * WORD : 0;
    return (code & 0xffffff) == 0xa78b49 ? (uint32_t)(code >> 24) : 0; // mov rsp, [r15 + offset]
}

static void study(struct jvm *jvm, uint64_t barrier) {
    struct jvm_virtual *virtual = &jvm->virtual;
    const struct jvm_heap *heap = &virtual->heap;
    struct reader reader = jvm_reader(jvm);
    virtual->was_studied = true;
    if (!virtual->first_known_class.size)
        return;
    uint64_t continuation = find_class(jvm, "jdk/internal/vm/Continuation");
    uint64_t chunk = find_class(jvm, "jdk/internal/vm/StackChunk");
    virtual->thread_entry = find_thread_entry(&reader, barrier);
    virtual->tail = jvm_heap_field(heap, reader.memory, continuation, "tail");
    virtual->chunk = (__typeof__(virtual->chunk)){
        .parent = jvm_heap_field(heap, reader.memory, chunk, "parent"),
        .size = jvm_heap_field(heap, reader.memory, chunk, "size"),
        .sp = jvm_heap_field(heap, reader.memory, chunk, "sp"),
        .bottom = jvm_heap_field(heap, reader.memory, chunk, "bottom"),
        .argument_size = jvm_heap_field(heap, reader.memory, chunk, "argsize"), // before `bottom`
        .owner = jvm_heap_field(heap, reader.memory, chunk, NULL),
        .stack = read_member(&reader, chunk, heap->layout_helper) & 0xfff8,
    };
    virtual->is_understood = !reader.failed && virtual->thread_entry && virtual->tail &&
                             virtual->chunk.parent && virtual->chunk.size && virtual->chunk.sp &&
                             virtual->chunk.owner &&
                             (virtual->chunk.bottom || virtual->chunk.argument_size);
}

// The values of the plan.
enum {
    OBJECT,
    FROM,
    TO,
    CHUNKS_LEFT
};

// Sets `value` to the address of the chunk's word whose index is in `field`, plus `offset`.
static void plan_address(struct plan_builder *builder, uint8_t value, uint64_t field,
                         uint64_t offset) {
    plan_add(builder, SNAPSHOT_LOAD, value, OBJECT, sizeof(int32_t), field);
    plan_add(builder, SNAPSHOT_SCALE, value, value, 3, offset);
    plan_add(builder, SNAPSHOT_ADD, value, OBJECT, 0, 0);
}

bool jvm_virtual_plan(struct jvm *jvm, struct plan_builder *builder) {
    const struct jvm_virtual *virtual = &jvm->virtual;
    if (!virtual->is_understood || !virtual->entry_continuation)
        return false;
    uint64_t reference_size = virtual->heap.references.is_used ? sizeof(uint32_t) : WORD;
    plan_add(builder, SNAPSHOT_CONSTANT, CHUNKS_LEFT, 0, 0, MOST_CHUNKS);
    plan_add(builder, SNAPSHOT_THREAD_WORD, OBJECT, 0, 0, 0);
    plan_add(builder, SNAPSHOT_LOAD, OBJECT, OBJECT, WORD, virtual->thread_entry);
    plan_add(builder, SNAPSHOT_LOAD, OBJECT, OBJECT, WORD, virtual->entry_continuation);
    plan_add(builder, SNAPSHOT_COPY, OBJECT, 0, reference_size, virtual->tail);
    plan_add(builder, SNAPSHOT_LOAD, OBJECT, OBJECT, reference_size, virtual->tail);

    unsigned each_chunk = builder->count;
    jvm_heap_plan_reference(&virtual->heap, jvm->live, builder, OBJECT);
    unsigned at_end = plan_add(builder, SNAPSHOT_JUMP_IF_ZERO, OBJECT, 0, 0, 0);
    plan_add(builder, SNAPSHOT_COPY, OBJECT, 0, virtual->chunk.stack, 0);
    plan_address(builder, FROM, virtual->chunk.sp, virtual->chunk.stack - FRAME_RECORD);
    plan_address(builder, TO, virtual->chunk.size, virtual->chunk.stack);
    plan_add(builder, SNAPSHOT_COPY_RANGE, FROM, TO, 0, LARGEST_CHUNK);
    plan_add(builder, SNAPSHOT_LOAD, OBJECT, OBJECT, reference_size, virtual->chunk.parent);
    plan_add(builder, SNAPSHOT_SCALE, CHUNKS_LEFT, CHUNKS_LEFT, 0, UINT64_MAX);
    plan_add(builder, SNAPSHOT_CONSTANT, TO, 0, 0, 0);
    plan_add(builder, SNAPSHOT_JUMP_IF_OTHER, CHUNKS_LEFT, TO, 0, each_chunk);
    plan_land_jump(builder, at_end);
    return true;
}

// Where a walk stands in a chunk. The frame record lies below `sp`. A compiled frame begins at
// `own_sp`, which is higher where an interpreted callee has put its locals in between.
struct place {
    uint64_t sp, own_sp, end;
    bool is_newest; // of all the frozen frames
};

// Since JDK 24, the VM freezes a thread that waits for a monitor, and its frames are then both on
// the stack and in the chunk for a moment. The newest frozen frame is at no call in that case.
static bool may_be_preempted(struct jvm *jvm, struct walk *walk, uint64_t address, uint64_t fp) {
    const struct jvm_method *method = jvm_method_at(jvm, address, walk->time);
    struct reader reader = jvm_reader(jvm);
    uint64_t bcp;
    if (!method || !stack_read_slot(&walk->stack, fp, NATIVE_JVM->bcp_slot, &bcp) ||
        bcp - method->bytecodes >= method->bytecode_size)
        return true;
    bool is_in_vm = !walk->frames.items[0].label;
    return (is_in_vm && bcp == method->bytecodes) || read_integer(&reader, bcp, 1) == MONITORENTER;
}

// A frozen frame holds its pointers into the stack as distances in words.
static bool add_interpreted(struct jvm *jvm, struct walk *walk, struct place *place) {
    struct stack_copy *stack = &walk->stack;
    uint64_t to_fp, method, to_locals, to_caller;
    if (!stack_read(stack, place->sp - FRAME_RECORD, &to_fp))
        return false;
    uint64_t fp = place->sp - FRAME_RECORD + to_fp * WORD;
    walk->frame.registers[REGISTER_FP] = fp;
    if (fp < place->sp || !stack_read_slot(stack, fp, SLOT_METHOD, &method) ||
        !stack_read_slot(stack, fp, NATIVE_JVM->bcp_slot + 1, &to_locals) ||
        !stack_read_slot(stack, fp, SLOT_CALLER_SP, &to_caller) ||
        (place->is_newest && may_be_preempted(jvm, walk, method, fp)) ||
        !jvm_add_interpreted(jvm, walk, method, true))
        return false;
    bool is_last = fp + (to_locals + 1) * WORD >= place->end;
    place->sp = is_last ? place->end : fp + FRAME_RECORD;
    place->own_sp = fp + to_caller * WORD;
    return true;
}

static bool add_compiled(struct jvm *jvm, struct walk *walk, struct place *place) {
    uint32_t size = jvm_add_compiled(jvm, walk);
    if (!size || place->own_sp + size <= place->sp)
        return false;
    place->sp = place->own_sp += size;
    return true;
}

// Adds the frames of one chunk. The caller has set `walk->stack` to that chunk.
static bool add_frames(struct jvm *jvm, struct walk *walk, struct place place) {
    for (; place.sp + FRAME_RECORD < place.end; place.is_newest = false) {
        uint64_t pc;
        if (!stack_read_slot(&walk->stack, place.sp, -1, &pc))
            return false;
        walk->frame = frame_resumed_at(&walk->frame, pc, place.own_sp);
        const struct jvm_site *site = jvm_site_at(jvm, frame_pc(&walk->frame), walk->time);
        if (!site)
            return false;
        bool is_added = site->blob->kind == BLOB_INTERPRETER ? add_interpreted(jvm, walk, &place)
                                                             : add_compiled(jvm, walk, &place);
        if (!is_added)
            return false;
    }
    return true;
}

static bool add_chunk(struct jvm *jvm, struct walk *walk, uint64_t chunk, bool is_newest) {
    const __typeof__(jvm->virtual.chunk) *fields = &jvm->virtual.chunk;
    struct reader reader = {.memory = walk->instant};
    uint64_t size = read_integer(&reader, chunk + fields->size, 4);
    uint64_t sp = read_integer(&reader, chunk + fields->sp, 4);
    uint64_t bottom = fields->bottom
                          ? read_integer(&reader, chunk + fields->bottom, 4)
                          : size - read_integer(&reader, chunk + fields->argument_size, 4);
    if (reader.failed || bottom > size || sp > size || (size - sp) * WORD > LARGEST_CHUNK)
        return false;
    uint64_t words = chunk + fields->stack, top = words + sp * WORD;
    struct stack_copy copy = {.start = top - FRAME_RECORD,
                              .size = (size - sp) * WORD + FRAME_RECORD};
    SCOPED_FREE uint8_t *bytes = xcalloc(copy.size, 1);
    if (!remote_read(walk->instant, copy.start, bytes, copy.size))
        return false;
    copy.bytes = bytes;

    struct stack_copy stack = walk->stack;
    walk->stack = copy;
    bool added = add_frames(jvm, walk, (struct place){top, top, words + bottom * WORD, is_newest});
    walk->stack = stack;
    return added;
}

// While a thread yields, the frames on its stack are being copied into its chunk.
static bool may_be_freezing(const struct walk *walk) {
    vector_each (frame, &walk->frames)
        if (frame->label)
            return frame->label == &LABEL_AMBIGUOUS ||
                   text_starts_with(frame->label->name, CONTINUATION ".doYield(");
    return true;
}

// A collector may have moved a chunk and put something else in its place. So each must point back
// at the continuation, and the last must end with the method in which every continuation starts.
static bool add_frozen(struct jvm *jvm, struct walk *walk, uint64_t continuation) {
    const struct jvm_virtual *virtual = &jvm->virtual;
    if (!virtual->is_understood || !walk->instant || may_be_freezing(walk))
        return false;
    const struct jvm_heap *heap = &virtual->heap;
    struct reader then = {.memory = walk->instant}, now = jvm_reader(jvm);
    size_t thawed = walk->frames.count;
    uint64_t chunk = jvm_heap_copied_reference(heap, &then, &now, continuation + virtual->tail);
    for (int count = 0; chunk && count < MOST_CHUNKS; count++) {
        uint64_t owner = jvm_heap_copied_reference(heap, &then, &now, chunk + virtual->chunk.owner);
        if ((owner ^ continuation) & BELOW_COLOURS ||
            !add_chunk(jvm, walk, chunk, walk->frames.count == thawed))
            return false;
        chunk = jvm_heap_copied_reference(heap, &then, &now, chunk + virtual->chunk.parent);
    }
    if (chunk || then.failed || walk->frames.count == thawed)
        return false;
    const struct symbol *oldest = walk->frames.items[walk->frames.count - 1].label;
    return oldest == &LABEL_AMBIGUOUS || text_starts_with(oldest->name, CONTINUATION ".enter(");
}

// Returns the continuation, or 0 if no entry is at `entry`.
static uint64_t read_entry(struct walk *walk, uint64_t entry) {
    uint64_t parent, continuation, numbers;
    if (!stack_read_slot(&walk->stack, entry, ENTRY_PARENT, &parent) ||
        !stack_read_slot(&walk->stack, entry, ENTRY_CONTINUATION, &continuation) ||
        !stack_read_slot(&walk->stack, entry, ENTRY_FLAGS_AND_ARGUMENTS, &numbers))
        return 0;
    bool is_virtual_thread = (uint32_t)numbers == 1 && !parent;
    bool is_bare = !(uint32_t)numbers && (!parent || parent - entry < LARGEST_CHUNK);
    bool fits = continuation % WORD == 0 && numbers >> 32 <= MOST_ARGUMENT_WORDS;
    return fits && (is_virtual_thread || is_bare) ? continuation : 0;
}

// Whether the frame is that of Continuation.run. Other words on the stack can look like an entry,
// but only that method makes one.
static bool is_in_run(struct jvm *jvm, struct walk *walk, const struct frame *frame) {
    const struct jvm_site *site = jvm_site_at(jvm, frame_pc(frame), walk->time);
    if (!site)
        return false;
    // It may be inlined, and the tables do not describe the handler of a deoptimised frame.
    if (site->blob->kind == BLOB_METHOD && frame_pc(frame) >= site->blob->stubs_start)
        return true;
    if (site->blob->kind != BLOB_INTERPRETER)
        return site->label_count && text_starts_with(site->labels[0]->name, CONTINUATION ".run(");
    uint64_t address;
    if (frame_fp(frame) - frame_sp(frame) > LARGEST_RUN_FRAME ||
        !stack_read_slot(&walk->stack, frame_fp(frame), SLOT_METHOD, &address))
        return false;
    const struct jvm_method *method = jvm_method_at(jvm, address, walk->time);
    return method && text_starts_with(method->name, CONTINUATION ".run(");
}

// Moves the walk to the carrier thread by searching the stack for the continuation's entry. A
// thawed frame's saved frame pointer cannot be used, because it may be that of an earlier carrier.
// Before the entry lie only the frame's stack arguments, or the space into which frames are being
// thawed.
static uint64_t move_to_carrier(struct jvm *jvm, struct walk *walk) {
    struct return_rule rule =
        frame_record_rule(REGISTER_SP, (int32_t)jvm->virtual.entry_size + FRAME_RECORD);
    uint64_t entry = (frame_sp(&walk->frame) + 15) & ~UINT64_C(15);
    for (; !walk->stack.overrun && entry - walk->stack.start <= walk->stack.size; entry += 16) {
        uint64_t fields = read_entry(walk, entry) ? entry : entry + WORD;
        uint64_t continuation = read_entry(walk, fields);
        struct frame at_entry = frame_resumed_at(&walk->frame, 0, entry), carrier;
        if (continuation && frame_return(&at_entry, rule, &walk->stack, &carrier) &&
            is_in_run(jvm, walk, &carrier) && jvm_resume(jvm, walk, &carrier)) {
            jvm->virtual.entry_continuation = fields - entry + ENTRY_CONTINUATION * WORD;
            return continuation;
        }
    }
    return 0;
}

bool jvm_virtual_leave(struct jvm *jvm, struct walk *walk, bool is_at_barrier) {
    if (is_at_barrier && !jvm->virtual.was_studied)
        study(jvm, frame_pc(&walk->frame));
    uint64_t continuation = move_to_carrier(jvm, walk);
    struct frame carrier = walk->frame;
    size_t thawed = walk->frames.count;
    if (!continuation || !is_at_barrier || !add_frozen(jvm, walk, continuation)) {
        walk->frames.count = thawed;
        walk_add_label(walk, &FRAMES_IN_HEAP);
        walk->has_gap = true;
    }
    walk->frame = carrier;
    if (!continuation)
        return walk_break(walk, "[broken: no carrier]");
    walk_add_label(walk, jvm->virtual.entry_label);
    return true;
}

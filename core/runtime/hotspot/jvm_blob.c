#include "runtime/hotspot/jvm_blob.h"

#include "base/clock.h"
#include "base/text.h"

enum {
    FREE_SEGMENT = 0xff,
    MOST_HOPS = 65536,
    LONGEST_NAME = 256,
    LARGEST_BLOB = 64 << 20,
    LARGEST_FRAME_WORDS = 1 << 17,
    STRETCH = 1024,
};

static struct code_heap read_heap(struct jvm *jvm, struct reader *reader, uint64_t address) {
    const __typeof__(jvm->layout.heap) *fields = &jvm->layout.heap;
    uint64_t memory = address + fields->memory.offset;
    struct code_heap heap = {
        .start = read_member(reader, memory, fields->low),
        .reserved_end = read_member(reader, memory, fields->reserved_end),
        .segment_map = read_member(reader, address + fields->segment_map.offset, fields->low),
        .segment_shift = (unsigned)read_member(reader, address, fields->segment_shift),
    };
    reader->failed |= heap.start >= heap.reserved_end || heap.segment_shift > 16;
    return heap;
}

struct error *jvm_find_code_heaps(struct jvm *jvm) {
    const __typeof__(jvm->layout.code_cache) *fields = &jvm->layout.code_cache;
    struct reader reader = {.memory = jvm->live};
    uint64_t count = 1, list = fields->only_heap.offset;
    if (fields->heaps.size) {
        uint64_t array = read_member(&reader, 0, fields->heaps);
        count = read_member(&reader, array, fields->array_length);
        list = read_member(&reader, array, fields->array_data);
    }
    for (; jvm->heap_count < count && jvm->heap_count < MOST_CODE_HEAPS; jvm->heap_count++)
        jvm->heaps[jvm->heap_count] =
            read_heap(jvm, &reader, read_word(&reader, list + jvm->heap_count * WORD));
    if (reader.failed || !count || count > MOST_CODE_HEAPS)
        return error_new("unsupported", "the JVM's code cache cannot be understood");
    return NULL;
}

static const struct code_heap *heap_of(const struct jvm *jvm, uint64_t pc) {
    for (const struct code_heap *heap = jvm->heaps; heap < jvm->heaps + jvm->heap_count; heap++)
        if (pc >= heap->start && pc < heap->reserved_end)
            return heap;
    return NULL;
}

bool jvm_owns(const struct jvm *jvm, uint64_t pc) {
    return heap_of(jvm, pc) != NULL;
}

// Each byte of the segment map says how far back to go towards the start of its block.
static uint64_t find_start(struct jvm *jvm, uint64_t pc) {
    const struct code_heap *heap = heap_of(jvm, pc);
    if (!heap)
        return 0;
    struct reader reader = jvm_reader(jvm);
    uint64_t segment = (pc - heap->start) >> heap->segment_shift;
    for (int hops = 0;; hops++) {
        uint64_t back = read_integer(&reader, heap->segment_map + segment, 1);
        if (reader.failed || back == FREE_SEGMENT || back > segment || hops == MOST_HOPS)
            return 0;
        if (!back)
            break;
        segment -= back;
    }
    uint64_t block = heap->start + (segment << heap->segment_shift);
    bool used = read_member(&reader, block, jvm->layout.heap.block_used);
    return used ? block + jvm->layout.heap.block_header_size : 0;
}

static enum blob_kind kind_of(const char *name) {
    if (strcmp(name, "nmethod") == 0)
        return BLOB_METHOD;
    if (strcmp(name, "native nmethod") == 0)
        return BLOB_NATIVE_WRAPPER;
    if (strcmp(name, "Interpreter") == 0)
        return BLOB_INTERPRETER;
    if (text_ends_with(name, "adapters"))
        return BLOB_ADAPTERS;
    return text_starts_with(name, "StubRoutines (cont") ? BLOB_CONTINUATION_STUBS : BLOB_STUBS;
}

// Up to JDK 22 the tables lie inside the blob. Later JDKs have moved them out one by one.
static void read_tables(struct jvm *jvm, struct reader *reader, struct jvm_blob *blob) {
    const __typeof__(jvm->layout.nmethod) *fields = &jvm->layout.nmethod;
    uint64_t start = blob->start;
    bool moved_out = fields->immutable_data.size;
    uint64_t tables = moved_out ? read_member(reader, start, fields->immutable_data) : start;

    blob->pc_descs = tables + read_member(reader, start, fields->pcs_offset);
    blob->scopes = fields->scopes_offset.size
                       ? tables + read_member(reader, start, fields->scopes_offset)
                       : read_member(reader, start, fields->scopes_begin);
    blob->dependencies =
        moved_out ? tables : start + read_member(reader, start, fields->dependencies_offset);
    uint64_t pc_descs_end = moved_out ? blob->scopes : blob->dependencies;
    reader->failed |= pc_descs_end - blob->pc_descs > LARGEST_BLOB;
    blob->pc_desc_count = (pc_descs_end - blob->pc_descs) / jvm->layout.pc_desc.size;

    if (fields->metadata_offset.size)
        blob->metadata = (moved_out ? blob->code_end : start) +
                         read_member(reader, start, fields->metadata_offset);
    else
        blob->metadata = read_member(reader, start, fields->mutable_data) +
                         read_member(reader, start, fields->relocation_size);
}

static void read_method_fields(struct jvm *jvm, struct reader *reader, struct jvm_blob *blob) {
    const __typeof__(jvm->layout.nmethod) *fields = &jvm->layout.nmethod;
    blob->method = read_member(reader, blob->start, fields->method);
    blob->compile_id = read_member(reader, blob->start, fields->compile_id);
    // Its type is not always listed, but the value fits its first byte.
    if (fields->level.size)
        blob->level = (unsigned)read_integer(reader, blob->start + fields->level.offset, 1);
    if (blob->kind != BLOB_METHOD)
        return;
    blob->stubs_start = blob->start + read_member(reader, blob->start, fields->stub_offset);
    blob->original_pc_offset = (int32_t)read_member(reader, blob->start, fields->original_pc);
    read_tables(jvm, reader, blob);
}

static bool read_blob(struct jvm *jvm, uint64_t start, struct jvm_blob *blob) {
    const __typeof__(jvm->layout.blob) *fields = &jvm->layout.blob;
    struct reader reader = jvm_reader(jvm);
    char name[LONGEST_NAME];
    if (!remote_read_text(reader.memory, read_member(&reader, start, fields->name), name,
                          sizeof name))
        return false;
    uint64_t frame_words = read_member(&reader, start, fields->frame_size);
    *blob = (struct jvm_blob){
        .kind = kind_of(name),
        .name = interner_keep(&jvm->labels, name),
        .start = start,
        .code_start = fields->code_begin.size
                          ? read_member(&reader, start, fields->code_begin)
                          : start + read_member(&reader, start, fields->code_offset),
        .code_end = start + read_member(&reader, start, fields->data_offset),
        .frame_size = frame_words < LARGEST_FRAME_WORDS ? (uint32_t)(frame_words * WORD) : 0,
        .frame_complete = (int32_t)read_member(&reader, start, fields->frame_complete),
    };
    if (jvm_blob_is_method(blob))
        read_method_fields(jvm, &reader, blob);
    uint64_t size = read_member(&reader, start, fields->size);
    return !reader.failed && size <= LARGEST_BLOB && blob->code_start >= start &&
           blob->code_start <= blob->code_end && blob->code_end <= start + size;
}

static bool is_same(const struct jvm_blob *left, const struct jvm_blob *right) {
    return left->name == right->name && left->compile_id == right->compile_id &&
           left->code_end == right->code_end && left->method == right->method &&
           left->pc_descs == right->pc_descs && left->metadata == right->metadata;
}

static bool holds(const struct jvm_blob *blob, uint64_t pc) {
    return pc >= blob->code_start && pc <= blob->code_end;
}

// The compilers' scratch buffers come and go in any epoch, but a method stays.
static bool is_in_place(const struct jvm *jvm, const struct jvm_blob *blob) {
    return blob && jvm_blob_is_method(blob) && !blob->is_gone &&
           blob->sighting.epoch == jvm->epoch.number;
}

struct jvm_blob *jvm_blob_at(struct jvm *jvm, uint64_t pc, uint64_t time) {
    jvm->has_read = true;
    struct jvm_blob *known = id_map_get_pointer(&jvm->blobs_by_stretch, pc / STRETCH), now;
    if (is_in_place(jvm, known) && holds(known, pc))
        return known;
    uint64_t start = find_start(jvm, pc);
    known = id_map_get_pointer(&jvm->blobs, start);
    if (!is_in_place(jvm, known)) {
        if (!start || !read_blob(jvm, start, &now))
            return NULL;
        if (!known || known->is_gone || !is_same(known, &now)) {
            if (known)
                known->is_gone = true;
            known = arena_allocate(&jvm->arena, sizeof *known);
            *known = now;
            known->sighting.first_read = clock_now();
            id_map_set_pointer(&jvm->blobs, start, known);
            vector_push(&jvm->new_blobs, known);
        }
        sighting_confirm(&known->sighting, &jvm->epoch, time);
    }
    if (is_in_place(jvm, known))
        for (uint64_t at = known->code_start / STRETCH; at <= known->code_end / STRETCH; at++)
            id_map_set_pointer(&jvm->blobs_by_stretch, at, known);
    return holds(known, pc) ? known : NULL;
}

bool jvm_blob_is_there_now(struct jvm *jvm, const struct jvm_blob *blob, uint64_t time) {
    if (!jvm_blob_is_method(blob) || is_in_place(jvm, blob))
        return true;
    remote_cache_free(jvm->pages);
    return jvm_blob_at(jvm, blob->code_start, time) == blob;
}

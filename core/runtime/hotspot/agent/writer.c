#include "runtime/hotspot/agent/writer.h"

#include <stdbool.h>

#include "runtime/hotspot/agent/system.h"

void writer_stop(struct writer *writer, enum stream_state reason) {
    enum stream_state state = writer->state;
    while (state < STREAM_ENDED && !atomic_compare_exchange_weak(&writer->state, &state, reason))
        continue;
}

static struct stream_record new_record(const struct writer *writer, enum stream_type type,
                                       void *method, const char *code, int32_t size) {
    return (struct stream_record){
        .type = (uint16_t)type,
        .is_replayed = writer->state == STREAM_REPLAYING,
        .time = system_now(),
        .method = (uintptr_t)method,
        .address = (uintptr_t)code,
        .code_size = size > 0 ? (uint64_t)size : 0,
    };
}

// Fills in the first of the pieces.
static void append(struct writer *writer, struct stream_record record, struct system_piece *pieces,
                   size_t count) {
    pieces[0] = (struct system_piece){&record, sizeof record};
    size_t size = 0;
    for (size_t at = 0; at < count; at++)
        size += pieces[at].size;
    record.size = (uint32_t)size;
    if (atomic_fetch_add(&writer->size, size) + size > STREAM_LARGEST_FILE)
        writer_stop(writer, STREAM_TOO_LARGE);
    if (writer->state < STREAM_ENDED && system_write(writer->fd, pieces, count) != (long)size)
        writer_stop(writer, STREAM_WRITE_FAILED);
    pieces[0].bytes = NULL;
}

static struct system_piece text_piece(const char *text) {
    struct system_piece piece = {text ? text : "", 0};
    while (((const char *)piece.bytes)[piece.size++])
        continue;
    return piece;
}

static void name_method(struct writer *writer, void *method) {
    uint64_t hash = (uintptr_t)method * UINT64_C(0x9e3779b97f4a7c15);
    _Atomic(void *) *slot = &(*writer->named)[hash >> (64 - WRITER_NAMED_BITS)];
    if (!method || *slot == method)
        return;
    char *texts[3];
    if (!jvm_describe_method(writer->ti, method, texts)) {
        struct system_piece pieces[] = {
            {0}, text_piece(texts[0]), text_piece(texts[1]), text_piece(texts[2])};
        append(writer, new_record(writer, STREAM_METHOD, method, NULL, 0), pieces, 4);
        *slot = method; // only now may another thread's record rely on it
    }
    for (size_t at = 0; at < 3; at++)
        jvm_free(writer->ti, texts[at]);
}

// Inlined calls are counted from the outside; the compiled method itself is not one.
static size_t call_count(const struct jvm_site *site) {
    return site && site->depth > 1 && site->depth <= UINT16_MAX ? (size_t)site->depth - 1 : 0;
}

static void *call_at(const struct jvm_site *site, size_t level) {
    return site->methods[call_count(site) - 1 - level];
}

static size_t room_for_sites(const struct jvm_compile_record *inlining) {
    const size_t most = STREAM_LARGEST_RECORD - sizeof(struct stream_record);
    size_t room = 0;
    for (int32_t at = 0; at < inlining->site_count; at++)
        room += sizeof(struct stream_site) + call_count(&inlining->sites[at]) * sizeof(uint64_t);
    return room < most ? room : most;
}

// Returns the size used. Code beyond the last site that fits counts for the method itself.
static size_t encode_sites(struct writer *writer, const struct jvm_compile_record *inlining,
                           const struct stream_record *load, char *out, size_t room) {
    const struct jvm_site *previous = NULL;
    struct stream_site *last = NULL;
    size_t used = 0;
    for (int32_t at = 0; at < inlining->site_count; at++) {
        const struct jvm_site *site = &inlining->sites[at];
        uint64_t end = (uintptr_t)site->pc - load->address;
        if (end > load->code_size || end <= (last ? last->end : 0))
            continue;
        size_t count = call_count(site), kept = 0;
        while (kept < count && kept < call_count(previous) &&
               call_at(site, kept) == call_at(previous, kept))
            kept++;
        // Older code may be described only at its safepoints, so each of those counts.
        if (last && !load->is_replayed && kept == count && kept == call_count(previous)) {
            last->end = (uint32_t)end;
            continue;
        }
        if (sizeof *last + (count - kept) * sizeof(uint64_t) > room - used)
            break;
        last = (struct stream_site *)(out + used);
        *last = (struct stream_site){(uint32_t)end, (uint16_t)kept, (uint16_t)(count - kept)};
        used += sizeof *last;
        for (size_t level = kept; level < count; level++, used += sizeof(uint64_t)) {
            name_method(writer, call_at(site, level));
            *(uint64_t *)(out + used) = (uintptr_t)call_at(site, level);
        }
        previous = site;
    }
    return used;
}

void writer_add_load(struct writer *writer, void *method, const char *code, int32_t size,
                     const struct jvm_compile_record *details) {
    struct stream_record record = new_record(writer, STREAM_LOAD, method, code, size);
    name_method(writer, method);
    while (details && details->kind != JVM_INLINE_RECORD)
        details = details->next;
    size_t room = details ? room_for_sites(details) : 0;
    char *sites = room ? jvm_allocate(writer->ti, (int64_t)room) : NULL;
    struct system_piece pieces[] = {
        {0}, {sites, sites ? encode_sites(writer, details, &record, sites, room) : 0}};
    append(writer, record, pieces, 2);
    jvm_free(writer->ti, sites);
}

// The method may be gone with its class, so the JVM must not be asked about it.
void writer_add_unload(struct writer *writer, void *method, const char *code) {
    struct system_piece pieces[1];
    append(writer, new_record(writer, STREAM_UNLOAD, method, code, 0), pieces, 1);
}

void writer_add_stub(struct writer *writer, const char *name, const char *code, int32_t size) {
    struct system_piece pieces[] = {{0}, text_piece(name)};
    append(writer, new_record(writer, STREAM_STUB, NULL, code, size), pieces, 2);
}

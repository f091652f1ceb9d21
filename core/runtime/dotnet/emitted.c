// Follows CMiniMdRW in src/coreclr/md/inc/metamodelrw.h, and StgPool in inc/stgpool.h.
#include "runtime/dotnet/emitted.h"

#include "base/compare.h"
#include "base/search.h"

enum {
    IMPORTER_DATABASE = 16,
    DATABASE_SCHEMA = 8,
    POOL_FIRST_SEGMENT = 8,
    SEGMENT_NEXT = 8,
    SEGMENT_USED = 20,
    MOST_PIECES = 4096,

    ROOT_SIZE = 96, // with the list of streams
    TABLES_HEADER_SIZE = 24,
    WIDE_HEAPS = 7,
};

static bool read_emitted(struct remote *remote, uint64_t offset, void *bytes, size_t size) {
    const struct emitted *emitted = (struct emitted *)remote;
    memset(bytes, 0, size); // as in the last page of a mapped file
    if (offset < emitted->head.size)
        memcpy(bytes, emitted->head.bytes + offset, lesser(size, emitted->head.size - offset));
    size_t index = COUNT_UP_TO(emitted->pieces.items, emitted->pieces.count, offset, offset);
    for (index -= index > 0; index < emitted->pieces.count; index++) {
        const struct emitted_piece *piece = &emitted->pieces.items[index];
        uint64_t from = greater(offset, piece->offset);
        uint64_t to = lesser(offset + size, piece->offset + piece->size);
        if (from >= to)
            break;
        if (!remote_read(emitted->source, piece->address + (from - piece->offset),
                         (char *)bytes + (from - offset), to - from))
            return false;
    }
    return offset < emitted->size;
}

// Returns the size of the metadata so far.
static uint32_t add_pool(struct emitted *emitted, struct reader *reader, uint64_t offset) {
    uint64_t segment = emitted->database + offset + POOL_FIRST_SEGMENT;
    for (int count = 0; segment && !reader->failed; count++) {
        struct emitted_piece piece = {emitted->size, read_word(reader, segment),
                                      read_integer(reader, segment + SEGMENT_USED, 4)};
        if (piece.size)
            vector_push(&emitted->pieces, piece);
        emitted->size += piece.size;
        segment = read_word(reader, segment + SEGMENT_NEXT);
        reader->failed |=
            count > MOST_PIECES || emitted->pieces.count > MOST_PIECES || emitted->size > INT32_MAX;
    }
    return (uint32_t)emitted->size;
}

static void append_stream(struct buffer *head, const char *name, uint32_t start, uint32_t end) {
    uint32_t place[] = {start, end - start};
    char padded[12] = {0};
    buffer_append(head, place, sizeof place);
    buffer_append(head, memcpy(padded, name, strlen(name)), strlen(name) / 4 * 4 + 4);
}

// The runtime widens all indexes at once, which is what an empty stream "#JTD" stands for.
static void make_head(struct emitted *emitted, uint32_t strings, uint32_t blobs) {
    struct buffer *head = &emitted->head;
    uint16_t stream_count = emitted->schema.heap_flags & WIDE_HEAPS ? 4 : 3;
    static const char root[22] = "BSJB\1\0\1\0\0\0\0\0\4\0\0\0v4";
    buffer_append(head, root, sizeof root);
    buffer_append(head, &stream_count, sizeof stream_count);
    append_stream(head, "#-", ROOT_SIZE, strings);
    append_stream(head, "#Strings", strings, blobs);
    append_stream(head, "#Blob", blobs, (uint32_t)emitted->size);
    append_stream(head, "#JTD", ROOT_SIZE, ROOT_SIZE);
    while (head->size < ROOT_SIZE)
        buffer_append_char(head, 0);
    struct emitted_schema schema = emitted->schema;
    schema.heap_flags &= WIDE_HEAPS;
    schema.present = (UINT64_C(1) << EMITTED_TABLES) - 1;
    schema.sorted = 0;
    buffer_append(head, &schema, TABLES_HEADER_SIZE + sizeof schema.row_counts);
}

bool emitted_open(struct emitted *emitted, const struct clr *clr, uint64_t importer) {
    const __typeof__(clr->layout.emitted) *pools = &clr->layout.emitted;
    struct remote_cache pages = remote_cache_new(clr->live, 4 << 20);
    struct reader reader = {.memory = &pages.remote};
    *emitted = (struct emitted){
        .remote = {read_emitted},
        .source = clr->live,
        .database = read_word(&reader, importer + IMPORTER_DATABASE),
        .size = ROOT_SIZE + TABLES_HEADER_SIZE + sizeof emitted->schema.row_counts,
    };
    reader.failed |= !remote_read(reader.memory, emitted->database + DATABASE_SCHEMA,
                                  &emitted->schema, sizeof emitted->schema);
    uint32_t strings = 0;
    for (uint32_t table = 0; table < EMITTED_TABLES; table++) {
        // A row may have been added to a pool, and not been counted yet.
        uint64_t start = emitted->size, pool = pools->tables + table * pools->table_size;
        strings = add_pool(emitted, &reader, pool);
        uint64_t row_size =
            read_integer(&reader, emitted->database + pool + pools->table_size - 8, 4);
        reader.failed |= strings - start != row_size * emitted->schema.row_counts[table];
    }
    uint32_t blobs = add_pool(emitted, &reader, pools->strings);
    add_pool(emitted, &reader, pools->blobs);
    make_head(emitted, strings, blobs);
    remote_cache_free(&pages);
    return !reader.failed;
}

void emitted_close(struct emitted *emitted) {
    buffer_free(&emitted->head);
    vector_free(&emitted->pieces);
}

bool emitted_is_current(const struct emitted *emitted) {
    struct emitted_schema now;
    return remote_read(emitted->source, emitted->database + DATABASE_SCHEMA, &now, sizeof now) &&
           now.heap_flags == emitted->schema.heap_flags &&
           memcmp(now.row_counts, emitted->schema.row_counts, sizeof now.row_counts) == 0;
}

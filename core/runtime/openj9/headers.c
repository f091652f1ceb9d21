#include "runtime/openj9/headers.h"

#include "base/memory.h"
#include "base/search.h"
#include "runtime/java_name.h"

enum {
    MARK_SIZE = 4,
    HEADER_ALIGNMENT = 4,
    SEARCH_PAGE = 4096,
    // Code that lies further than this into its method gets no name.
    LONGEST_SEARCH = 512 * 1024,
};

struct header {
    uint32_t block_size; // with the header
    char mark[MARK_SIZE];
    uint64_t metadata;
};

// The start of J9JITExceptionTable.
struct metadata {
    uint64_t class_name, method_name, signature;
    uint64_t constant_pool; // 0 once the class is unloaded
    uint64_t ram_method;
    uint64_t start, warm_end, cold_start, end;
};

// Freeing a block zeroes the first byte of its mark.
static bool is_mark(const char *mark) {
    return memcmp(mark, "JITW", MARK_SIZE) == 0 || memcmp(mark, "JITC", MARK_SIZE) == 0;
}

// A J9UTF8 is a 16-bit length and that many bytes.
static bool read_string(struct remote *memory, uint64_t address, struct buffer *out) {
    uint16_t size;
    if (!remote_read(memory, address, &size, sizeof size) || !size ||
        !remote_read(memory, address + sizeof size, buffer_reserve(out, size), size))
        return false;
    out->size = size;
    for (size_t at = 0; at < size; at++)
        if ((uint8_t)out->bytes[at] < ' ' || (uint8_t)out->bytes[at] > 0xef)
            return false;
    return true;
}

static bool read_name(struct remote *memory, const struct metadata *metadata, struct buffer *name) {
    SCOPED(buffer_free) struct buffer class_name = {0};
    SCOPED(buffer_free) struct buffer method = {0};
    SCOPED(buffer_free) struct buffer signature = {0};
    if (!read_string(memory, metadata->class_name, &class_name) ||
        !read_string(memory, metadata->method_name, &method) ||
        !read_string(memory, metadata->signature, &signature))
        return false;
    // The class file format forbids these characters.
    if (strpbrk(buffer_text(&class_name), ";[") || strpbrk(buffer_text(&method), ".;[/") ||
        signature.bytes[0] != '(')
        return false;
    name->size = 0;
    struct span descriptor = span_of(buffer_text(&signature));
    return java_name_append(name, span_of(class_name.bytes), span_of(method.bytes), descriptor) ==
           descriptor.end;
}

// Code may hold the bytes of a mark. It is a header only if its metadata leads back into its block.
static bool read_body(struct remote *memory, uint64_t address, struct openj9_body *body,
                      struct buffer *name) {
    struct header header;
    struct metadata metadata;
    if (!remote_read(memory, address, &header, sizeof header) || !is_mark(header.mark) ||
        !remote_read(memory, header.metadata, &metadata, sizeof metadata) ||
        !metadata.constant_pool)
        return false;
    bool is_cold = header.mark[MARK_SIZE - 1] == 'C';
    *body = (struct openj9_body){address, is_cold ? metadata.cold_start : metadata.start,
                                 is_cold ? metadata.end : metadata.warm_end};
    return body->start >= address + sizeof header && body->start < body->end &&
           body->end - address <= header.block_size && read_name(memory, &metadata, name);
}

bool openj9_find_body(struct remote *memory, uint64_t pc, struct openj9_body *body,
                      struct buffer *name) {
    char page[SEARCH_PAGE];
    uint64_t page_start = UINT64_MAX;
    for (uint64_t at = pc - pc % HEADER_ALIGNMENT; at && pc - at <= LONGEST_SEARCH;
         at -= HEADER_ALIGNMENT) {
        if (at < page_start) {
            page_start = at - at % SEARCH_PAGE;
            if (!remote_read(memory, page_start, page, sizeof page))
                return false;
        }
        // Blocks do not nest, so the nearest true header decides.
        if (is_mark(page + (at - page_start)) &&
            read_body(memory, at - offsetof(struct header, mark), body, name))
            return pc >= body->start && pc < body->end;
    }
    return false;
}

void openj9_headers_free(struct openj9_headers *headers) {
    vector_each (known, &headers->known)
        free(known->name);
    vector_free(&headers->known);
    id_map_free(&headers->misses);
    buffer_free(&headers->name);
}

void openj9_headers_begin_batch(struct openj9_headers *headers) {
    headers->batch++;
    id_map_free(&headers->misses);
}

static size_t first_ending_after(const struct openj9_headers *headers, uint64_t address) {
    return COUNT_UP_TO(headers->known.items, headers->known.count, body.end, address);
}

static void send(const struct openj9_headers *headers, struct symbol symbol,
                 struct openj9_body body) {
    symbol.start = body.start;
    symbol.end = body.end;
    headers->sink.add(headers->sink.context, &symbol);
}

static void forget(struct openj9_headers *headers, size_t index, struct symbol change) {
    struct openj9_known_body *known = &headers->known.items[index];
    change.kind = SYMBOL_UNKNOWN;
    change.name = "";
    send(headers, change, known->body);
    free(known->name);
    memmove(known, known + 1, (--headers->known.count - index) * sizeof *known);
}

static void remember(struct openj9_headers *headers, struct openj9_body body,
                     struct symbol change) {
    size_t index = first_ending_after(headers, body.start);
    while (index < headers->known.count && headers->known.items[index].body.start < body.end)
        forget(headers, index, change);
    struct openj9_known_body known = {body, xstrdup(buffer_text(&headers->name)), headers->batch};
    vector_push(&headers->known, known);
    struct openj9_known_body *place = &headers->known.items[index];
    memmove(place + 1, place, (headers->known.count - 1 - index) * sizeof *place);
    *place = known;
    change.kind = SYMBOL_JIT;
    change.name = known.name;
    send(headers, change, body);
}

// A reused block may get the same range and the same metadata address, so the name is read too.
static bool is_still_there(struct openj9_headers *headers, struct remote *memory,
                           struct openj9_known_body *known) {
    if (known->checked_in == headers->batch)
        return true;
    known->checked_in = headers->batch;
    struct openj9_body body;
    return read_body(memory, known->body.header, &body, &headers->name) &&
           body.start == known->body.start && body.end == known->body.end &&
           strcmp(buffer_text(&headers->name), known->name) == 0;
}

void openj9_headers_visit(struct openj9_headers *headers, struct remote *memory, uint64_t pc,
                          uint64_t time, uint64_t now) {
    // A change may have come before or after the sample, which is then ambiguous.
    struct symbol change = {.pid = headers->pid,
                            .since = time,
                            .settled = now > time ? now : time,
                            .until = SYMBOL_FOREVER};
    size_t index = first_ending_after(headers, pc);
    if (index < headers->known.count && headers->known.items[index].body.start <= pc) {
        if (is_still_there(headers, memory, &headers->known.items[index]))
            return;
        forget(headers, index, change);
    }
    if (id_map_get(&headers->misses, pc))
        return;
    struct openj9_body body;
    if (openj9_find_body(memory, pc, &body, &headers->name))
        remember(headers, body, change);
    else
        id_map_set(&headers->misses, pc, true);
}

#include "symbols/jitdump.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/cursor.h"

#define MAGIC 0x4a695444
#define FLAG_ARCH_TIMESTAMP 1

enum {
    FILE_HEADER_SIZE = 40,
    RECORD_HEADER_SIZE = 16,
    LOAD_FIELDS_SIZE = 40,
    LONGEST_NAME = 16 << 10,
    // As much of a record as is ever looked at.
    RECORD_PEEK = RECORD_HEADER_SIZE + LOAD_FIELDS_SIZE + LONGEST_NAME,
    WINDOW_SIZE = 128 << 10,
    BYTES_PER_CALL = 4 << 20,
    MOST_MOVABLE = 1 << 20,
};

enum record_type {
    CODE_LOAD = 0,
    CODE_MOVE = 1,
    CODE_CLOSE = 3
};

struct dump_record {
    uint32_t type, size;
    uint64_t stamp;
    struct cursor body; // its start, or as much as has been written
    bool is_partial;    // the file ends within that start
};

struct code {
    uint64_t address, size, index;
    char name[LONGEST_NAME + 1];
    bool name_is_cut;
};

// The bytes at `offset`: RECORD_PEEK of them, or fewer at the end of the file.
static struct error *peek(struct jitdump_reader *reader, int fd, uint64_t offset,
                          struct cursor *bytes) {
    struct buffer *window = &reader->window;
    if (offset < reader->window_offset ||
        offset + RECORD_PEEK > reader->window_offset + window->size) {
        window->size = 0;
        ssize_t size = pread(fd, buffer_reserve(window, WINDOW_SIZE), WINDOW_SIZE, (off_t)offset);
        if (size < 0)
            return error_errno("cannot read the jitdump");
        window->size = (size_t)size;
        reader->window_offset = offset;
    }
    size_t skipped = offset - reader->window_offset, left = window->size - skipped;
    *bytes = cursor_over(window->bytes + skipped, left < RECORD_PEEK ? left : RECORD_PEEK);
    return NULL;
}

// The size is 0 where no record has been written yet.
static struct error *peek_record(struct jitdump_reader *reader, int fd, uint64_t offset,
                                 struct dump_record *record) {
    struct cursor bytes = {0};
    *record = (struct dump_record){0};
    TRY(peek(reader, fd, offset, &bytes));
    size_t available = bytes.left;
    if (available < RECORD_HEADER_SIZE)
        return NULL;
    record->type = cursor_u32(&bytes);
    record->size = cursor_u32(&bytes);
    record->stamp = cursor_u64(&bytes);
    record->is_partial = available < record->size && available < RECORD_PEEK;
    if (record->size >= RECORD_HEADER_SIZE)
        record->body = cursor_split(&bytes, (record->size < available ? record->size : available) -
                                                RECORD_HEADER_SIZE);
    return NULL;
}

static void give_up(struct jitdump_reader *reader) {
    reader->bad_records++;
    reader->has_ended = true;
}

static struct error *read_header(struct jitdump_reader *reader, int fd) {
    struct cursor header = {0};
    TRY(peek(reader, fd, 0, &header));
    if (header.left < FILE_HEADER_SIZE)
        return NULL;
    uint32_t magic = cursor_u32(&header);
    cursor_u32(&header); // version
    uint32_t size = cursor_u32(&header);
    // The machine, padding, the pid, and a stamp that some writers take from another clock.
    cursor_take(&header, 3 * sizeof(uint32_t) + sizeof(uint64_t));
    reader->is_untimed = cursor_u64(&header) & FLAG_ARCH_TIMESTAMP;
    if (magic == MAGIC && size >= FILE_HEADER_SIZE)
        reader->first = reader->next = reader->indexed_until = size;
    else
        give_up(reader);
    return NULL;
}

static bool parse_load(const struct dump_record *record, struct code *code) {
    struct cursor body = record->body;
    cursor_take(&body, 2 * sizeof(uint32_t) + sizeof(uint64_t)); // pid, tid and vma
    code->address = cursor_u64(&body);
    code->size = cursor_u64(&body);
    code->index = cursor_u64(&body);
    if (body.failed)
        return false;
    size_t length = strnlen((const char *)body.at, body.left);
    code->name_is_cut = length == LONGEST_NAME;
    memcpy(code->name, body.at, length);
    code->name[length] = '\0';
    return length < body.left || code->name_is_cut;
}

// A move names its code by index. Few runtimes move code, so the loads are indexed only on demand.
static struct error *find_load(struct jitdump_reader *reader, int fd, uint64_t index,
                               struct code *code, bool *found) {
    struct dump_record record;
    while (reader->indexed_until < reader->next && reader->load_offsets.count < MOST_MOVABLE) {
        TRY(peek_record(reader, fd, reader->indexed_until, &record));
        if (record.size < RECORD_HEADER_SIZE) // the file was rewritten
            break;
        if (record.type == CODE_LOAD && parse_load(&record, code))
            id_map_set(&reader->load_offsets, code->index, reader->indexed_until);
        reader->indexed_until += record.size;
    }
    uint64_t offset = id_map_get(&reader->load_offsets, index);
    if (!offset)
        return NULL;
    TRY(peek_record(reader, fd, offset, &record));
    *found = parse_load(&record, code);
    return NULL;
}

static struct error *parse_move(struct jitdump_reader *reader, int fd, struct cursor body,
                                struct code *code, bool *parsed) {
    cursor_take(&body, 2 * sizeof(uint32_t) + 2 * sizeof(uint64_t)); // pid, tid, vma, old address
    uint64_t address = cursor_u64(&body), size = cursor_u64(&body), index = cursor_u64(&body);
    if (!body.failed)
        TRY(find_load(reader, fd, index, code, parsed));
    code->address = address;
    code->size = size;
    return NULL;
}

static void send(struct jitdump_reader *reader, const struct code *code, uint64_t stamp,
                 const struct symbol *defaults, struct symbol_sink sink) {
    // One stamp outside the writer's life shows that the others only happen to fall within it.
    uint64_t time = stamp - (uint64_t)reader->clock_offset;
    if (!stamp || time < reader->not_before || time > clock_now())
        reader->is_untimed = true;
    if (!code->size || !*code->name)
        return;
    struct symbol symbol = *defaults;
    symbol.start = code->address;
    symbol.end = code->address + code->size;
    if (!reader->is_untimed)
        symbol.since = symbol.settled = time;
    jit_name_parse(&reader->name, code->name, code->name_is_cut, &symbol);
    sink.add(sink.context, &symbol);
}

struct error *jitdump_read(struct jitdump_reader *reader, int fd, const struct symbol *defaults,
                           struct symbol_sink sink, bool *more) {
    *more = false;
    reader->window.size = 0;
    if (!reader->first && !reader->has_ended)
        TRY(read_header(reader, fd));

    struct code code;
    for (uint64_t start = reader->next; reader->first && !reader->has_ended && !*more;) {
        struct dump_record record;
        TRY(peek_record(reader, fd, reader->next, &record));
        if (record.size < RECORD_HEADER_SIZE) {
            if (record.size)
                give_up(reader);
            break;
        }
        if (record.type == CODE_LOAD || record.type == CODE_MOVE) {
            // The name is enough: writers buffer, and may hold back the code for a long time.
            bool parsed = record.type == CODE_LOAD && parse_load(&record, &code);
            if (!parsed && record.is_partial)
                break;
            if (record.type == CODE_MOVE)
                TRY(parse_move(reader, fd, record.body, &code, &parsed));
            if (parsed && code.size <= UINT64_MAX - code.address) {
                ++*(record.type == CODE_LOAD ? &reader->loads : &reader->moves);
                send(reader, &code, record.stamp, defaults, sink);
            } else {
                reader->bad_records++;
            }
        }
        reader->has_ended = record.type == CODE_CLOSE;
        reader->next += record.size;
        *more = reader->next - start >= BYTES_PER_CALL;
    }
    return NULL;
}

void jitdump_reader_free(struct jitdump_reader *reader) {
    buffer_free(&reader->window);
    id_map_free(&reader->load_offsets);
    jit_name_free(&reader->name);
}

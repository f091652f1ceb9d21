#include "runtime/dotnet/nettrace.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/id_map.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"

#define MAGIC "Nettrace"
#define SERIALIZER "!FastSerialization.1"

enum {
    TAG_NULL = 1,
    TAG_BEGIN = 5,
    TAG_END = 6,
    NEWEST_VERSION = 5,
    TRACE_BODY_SIZE = 48,
    LONGEST_TYPE_NAME = 64,
    // The runtime's blocks have about 100 KiB.
    LARGEST_BLOCK = 32 << 20,
    MOST_DEFINITIONS = 1 << 20,
    READ_SIZE = 128 * 1024,
};

// Which fields a compressed record's header has.
enum {
    HAS_DEFINITION = 0x01,
    HAS_CAPTURE_THREAD = 0x02,
    HAS_THREAD = 0x04,
    HAS_STACK = 0x08,
    HAS_ACTIVITY = 0x10,
    HAS_RELATED_ACTIVITY = 0x20,
    HAS_SIZE = 0x80,
};

struct header {
    uint32_t definition, sequence, size;
    uint64_t capture_thread, ticks;
};

struct reader {
    int fd;
    struct nettrace_sink sink;
    struct nettrace_summary *summary;
    struct buffer window, text;
    size_t used;     // of the window
    uint64_t offset; // in the file, of the window's first byte
    bool cut_off;
    struct error *failure;
    uint64_t ticks_per_second;
    struct id_map definitions; // -> (provider + 1, event id)
    struct id_map sequences;   // capture thread -> its last number
};

static void reader_free(struct reader *reader) {
    buffer_free(&reader->window);
    buffer_free(&reader->text);
    id_map_free(&reader->definitions);
    id_map_free(&reader->sequences);
}

static uint64_t position(const struct reader *reader) {
    return reader->offset + reader->used;
}

// The next `size` bytes, valid until the next call; a failed cursor if the file ends first.
static struct cursor next_bytes(struct reader *reader, size_t size) {
    while (!reader->cut_off && reader->window.size - reader->used < size) {
        reader->offset += reader->used;
        buffer_consume(&reader->window, reader->used);
        reader->used = 0;
        size_t got;
        reader->failure = io_read_some(reader->fd, &reader->window, READ_SIZE, &got);
        reader->cut_off = !got;
    }
    if (reader->cut_off)
        return (struct cursor){.failed = true};
    reader->used += size;
    return cursor_over(buffer_text(&reader->window) + reader->used - size, size);
}

static uint32_t next_integer(struct reader *reader, size_t size) {
    struct cursor bytes = next_bytes(reader, size);
    return (uint32_t)cursor_unsigned(&bytes, size);
}

static bool next_is(struct reader *reader, const char *text) {
    struct cursor bytes = next_bytes(reader, strlen(text));
    return !bytes.failed && memcmp(bytes.at, text, bytes.left) == 0;
}

// Reports a damaged trace, unless the file has ended. An error after the end means only that the
// trace was cut off.
static struct error *damaged(const struct reader *reader, const char *what) {
    return reader->cut_off ? NULL
                           : error_new("malformed", "%s is damaged, near byte %" PRIu64, what,
                                       position(reader));
}

void nettrace_take_text(struct cursor *cursor, struct buffer *out) {
    for (uint16_t unit; (unit = cursor_u16(cursor));) {
        struct cursor ahead = *cursor;
        if (text_append_utf16(out, unit, cursor_u16(&ahead)))
            *cursor = ahead;
    }
}

static uint64_t nanoseconds(const struct reader *reader, uint64_t ticks) {
    return (uint64_t)((__extension__(unsigned __int128) ticks * NS_PER_SECOND) /
                      reader->ticks_per_second);
}

static void read_compressed_header(struct cursor *block, struct header *header) {
    uint8_t flags = cursor_u8(block);
    if (flags & HAS_DEFINITION)
        header->definition = (uint32_t)cursor_uleb128(block);
    if (flags & HAS_CAPTURE_THREAD) {
        header->sequence += (uint32_t)cursor_uleb128(block);
        header->capture_thread = cursor_uleb128(block);
        cursor_uleb128(block); // CPU
    }
    header->sequence += header->definition != 0;
    if (flags & HAS_THREAD)
        cursor_uleb128(block);
    if (flags & HAS_STACK)
        cursor_uleb128(block);
    header->ticks += cursor_uleb128(block);
    cursor_take(block, (flags & HAS_ACTIVITY ? 16 : 0) + (flags & HAS_RELATED_ACTIVITY ? 16U : 0));
    if (flags & HAS_SIZE)
        header->size = (uint32_t)cursor_uleb128(block);
}

static void read_plain_header(struct cursor *block, struct header *header) {
    cursor_u32(block); // size of the record
    header->definition = cursor_u32(block) & INT32_MAX;
    header->sequence = cursor_u32(block);
    cursor_u64(block); // thread
    header->capture_thread = cursor_u64(block);
    cursor_u64(block); // CPU and stack
    header->ticks = cursor_u64(block);
    cursor_take(block, 32); // activities
    header->size = cursor_u32(block);
}

static void define_event(struct reader *reader, struct cursor payload) {
    static const char *const providers[] = {
        [PROVIDER_OTHER] = "",
        [PROVIDER_RUNTIME] = "Microsoft-Windows-DotNETRuntime",
        [PROVIDER_RUNDOWN] = "Microsoft-Windows-DotNETRuntimeRundown",
        [PROVIDER_EVENT_PIPE] = "Microsoft-DotNETCore-EventPipe",
    };
    uint32_t definition = cursor_u32(&payload), provider = COUNT_OF(providers) - 1;
    reader->text.size = 0;
    nettrace_take_text(&payload, &reader->text);
    while (provider && strcmp(providers[provider], buffer_text(&reader->text)) != 0)
        provider--;
    uint32_t id = cursor_u32(&payload);
    if (!payload.failed && reader->definitions.count < MOST_DEFINITIONS)
        id_map_set(&reader->definitions, definition, id_pair(provider + 1, id));
}

// Each thread numbers its events, including dropped ones. A lower number means that the thread id
// was reused.
static void note_sequence(struct reader *reader, uint64_t thread, uint32_t number, bool is_event) {
    uint64_t expected = id_map_get(&reader->sequences, thread) + is_event;
    if (number > expected)
        reader->summary->lost += number - expected;
    if (is_event || number > expected)
        id_map_set(&reader->sequences, thread, number);
}

static bool read_records(struct reader *reader, struct cursor block, bool are_definitions) {
    uint16_t header_size = cursor_u16(&block);
    bool compressed = cursor_u16(&block) & 1;
    cursor_take(&block, header_size - UINT64_C(4));
    struct header header = {0};
    while (block.left && !block.failed) {
        (compressed ? read_compressed_header : read_plain_header)(&block, &header);
        uint64_t payload_offset = position(reader) - block.left;
        struct cursor payload = cursor_split(&block, header.size);
        cursor_take(&block, compressed ? 0 : -header.size % 4);
        if (block.failed)
            break;
        if (are_definitions) {
            define_event(reader, payload);
            continue;
        }
        note_sequence(reader, header.capture_thread, header.sequence, true);
        uint64_t defined = id_map_get(&reader->definitions, header.definition);
        struct nettrace_event event = {
            .provider = defined ? (enum nettrace_provider)((defined >> 32) - 1) : PROVIDER_OTHER,
            .id = (uint32_t)defined,
            .time = nanoseconds(reader, header.ticks),
            .payload = payload,
            .payload_offset = payload_offset,
        };
        if (event.time > reader->summary->last_event)
            reader->summary->last_event = event.time;
        reader->sink.add(reader->sink.context, &event);
    }
    return !block.failed;
}

static bool read_sequence_point(struct reader *reader, struct cursor block) {
    cursor_u64(&block); // time
    for (uint32_t count = cursor_u32(&block); count && !block.failed; count--) {
        uint64_t thread = cursor_u64(&block);
        note_sequence(reader, thread, cursor_u32(&block), false);
    }
    return !block.failed;
}

static struct error *read_trace_object(struct reader *reader) {
    struct cursor body = next_bytes(reader, TRACE_BODY_SIZE);
    cursor_take(&body, 16); // the date
    uint64_t ticks = cursor_u64(&body);
    reader->ticks_per_second = cursor_u64(&body);
    cursor_u32(&body); // size of a pointer
    reader->summary->pid = cursor_u32(&body);
    if (!reader->ticks_per_second)
        return damaged(reader, "the trace's header");
    reader->summary->start = reader->summary->last_event = nanoseconds(reader, ticks);
    return NULL;
}

static struct error *read_block(struct reader *reader, const char *type) {
    uint32_t size = next_integer(reader, 4);
    if (size > LARGEST_BLOCK || !reader->ticks_per_second)
        return damaged(reader, "a block");
    next_bytes(reader, -position(reader) % 4);
    struct cursor block = next_bytes(reader, size);
    bool is_metadata = strcmp(type, "MetadataBlock") == 0, whole = true;
    if (is_metadata || strcmp(type, "EventBlock") == 0)
        whole = read_records(reader, block, is_metadata);
    else if (strcmp(type, "SPBlock") == 0)
        whole = read_sequence_point(reader, block);
    return whole ? NULL : damaged(reader, "a block");
}

static struct error *too_new(uint32_t version) {
    return error_new("unsupported",
                     "this is nettrace version %" PRIu32 ", and jitprof reads 4 and 5", version);
}

// Its type comes first, as an object of its own: version, oldest reader and name.
static struct error *read_object(struct reader *reader) {
    bool begins = next_integer(reader, 2) == (TAG_NULL << 8 | TAG_BEGIN);
    next_integer(reader, 4);
    uint32_t oldest_reader = next_integer(reader, 4), name_size = next_integer(reader, 4);
    if (!begins || name_size >= LONGEST_TYPE_NAME)
        return damaged(reader, "an object");
    char type[LONGEST_TYPE_NAME] = {0};
    struct cursor name = next_bytes(reader, name_size);
    if (!name.failed)
        memcpy(type, name.at, name_size);
    if (next_integer(reader, 1) != TAG_END)
        return damaged(reader, "an object");

    bool is_trace = strcmp(type, "Trace") == 0;
    if (is_trace && oldest_reader > NEWEST_VERSION)
        return too_new(oldest_reader);
    TRY(is_trace ? read_trace_object(reader) : read_block(reader, type));
    return next_integer(reader, 1) == TAG_END ? NULL : damaged(reader, "an object");
}

static struct error *read_all(struct reader *reader) {
    if (!next_is(reader, MAGIC)) {
        bool is_empty = !position(reader) && !reader->window.size;
        return is_empty ? NULL : error_new("malformed", "not a nettrace file");
    }
    // From version 6 on, a zero and the version stand here.
    uint32_t size = next_integer(reader, 4);
    if (!size && !reader->cut_off)
        return too_new(next_integer(reader, 4));
    if (size != strlen(SERIALIZER) || !next_is(reader, SERIALIZER))
        return damaged(reader, "the file's header");

    while (!reader->cut_off) {
        reader->summary->whole_size = position(reader);
        uint32_t tag = next_integer(reader, 1);
        reader->summary->ended = tag == TAG_NULL;
        if (tag != TAG_BEGIN)
            return tag == TAG_NULL ? NULL : damaged(reader, "an object");
        TRY(read_object(reader));
    }
    return NULL;
}

struct error *nettrace_read(int fd, struct nettrace_sink sink, struct nettrace_summary *summary) {
    SCOPED(reader_free) struct reader reader = {.fd = fd, .sink = sink, .summary = summary};
    *summary = (struct nettrace_summary){0};
    struct error *error = read_all(&reader);
    summary->whole_size += summary->ended;
    if (!reader.failure)
        return error;
    error_free(error);
    return reader.failure;
}

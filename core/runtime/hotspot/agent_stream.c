#include "runtime/hotspot/agent_stream.h"

#include "base/cursor.h"
#include "base/memory.h"
#include "runtime/hotspot/agent/stream.h"
#include "runtime/hotspot/name.h"
#include "runtime/java_name.h"

enum {
    HEADER_SIZE = sizeof(struct stream_header),
    SMALLEST_RECORD = sizeof(struct stream_record),
    LONGEST_NAME = 4096,
    // A record may name a method any number of times, and each is spelled out in its row.
    MOST_INLINED_TEXT = 256 << 10,
};

// HotSpot queues its events, so code may run for a while before the agent hears of it. A longer
// allowance would make more of its predecessor's samples ambiguous.
#define LONGEST_DELAY_NS UINT64_C(100000000)

static const char unknown_method[] = "[unknown method]";

static bool read_method(struct agent_stream_parser *parser, uint64_t method, struct cursor *body) {
    struct span class_name = span_of(cursor_string(body));
    struct span name = span_of(cursor_string(body));
    struct span descriptor = span_of(cursor_string(body));
    if (body->failed || !span_skip(&class_name, "L") || span_size(class_name) < 2)
        return false;
    class_name.end--; // the semicolon
    parser->text.size = 0;
    if (!java_name_append(&parser->text, class_name, name, descriptor))
        return false;
    size_t size = parser->text.size < LONGEST_NAME ? parser->text.size : LONGEST_NAME;
    uint32_t id = interner_add(&parser->names, parser->text.bytes, size);
    id_map_set(&parser->name_of_method, method, (uint64_t)id + 1);
    return true;
}

static const char *name_of(const struct agent_stream_parser *parser, uint64_t id_plus_one) {
    return id_plus_one ? interner_get(&parser->names, (uint32_t)(id_plus_one - 1)) : unknown_method;
}

// A safepoint says nothing of the code before it, except for the call that returns there. A caller
// is looked up by that call's last byte.
static bool add_range(struct inlining_builder *builder, uint32_t end, uint32_t call,
                      bool is_sparse) {
    if (is_sparse && end && call)
        inlining_add_range(builder, end - 1, 0);
    return inlining_add_range(builder, end, call);
}

static const char *list_calls(struct inlined_list *list, const struct inlining *inlining) {
    for (uint32_t at = 0; inlining && at < inlining->call_count; at++)
        inlined_list_add(list, inlining->calls[at].name);
    inlined_list_add(list, INLINED_UNLISTED); // those with no safepoint
    return inlined_list_finish(list);
}

static bool read_sites(struct agent_stream_parser *parser, struct cursor *body, bool is_sparse) {
    struct inlining_builder *builder = &parser->inlining;
    SCOPED(id_map_free) struct id_map known_calls = {0};
    uint32_t path[INLINING_DEEPEST + 1] = {0};
    size_t depth = 0, text_size = 0;
    while (body->left) {
        uint32_t end = cursor_u32(body);
        size_t kept = cursor_u16(body), added = cursor_u16(body);
        if (kept > depth || kept + added > INLINING_DEEPEST)
            return false;
        for (depth = kept; depth < kept + added; depth++) {
            uint64_t name = id_map_get(&parser->name_of_method, cursor_u64(body));
            uint64_t key = id_pair(path[depth], (uint32_t)name);
            if (!id_map_get(&known_calls, key)) {
                text_size += strlen(name_of(parser, name));
                if (text_size > MOST_INLINED_TEXT)
                    return true; // the rest counts for the compiled method
                inlining_add_call(builder, path[depth], name_of(parser, name));
                id_map_set(&known_calls, key, builder->calls.count);
            }
            path[depth + 1] = (uint32_t)id_map_get(&known_calls, key);
        }
        if (body->failed || !add_range(builder, end, path[depth], is_sparse))
            return false;
    }
    return true;
}

static uint32_t hash_of(uint64_t method) {
    return (uint32_t)(method * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static bool read_record(struct agent_stream_parser *parser, struct cursor *body, uint32_t pid,
                        struct symbol_sink sink) {
    uint16_t type = cursor_u16(body), is_replayed = cursor_u16(body);
    uint64_t time = cursor_u64(body) - parser->clock_offset, method = cursor_u64(body);
    uint64_t start = cursor_u64(body), size = cursor_u64(body);
    if (type == STREAM_METHOD)
        return read_method(parser, method, body);
    if (time > INT64_MAX || start > INT64_MAX || size > INT32_MAX)
        return false;

    struct symbol symbol = {
        .pid = pid,
        .start = start,
        .end = start + size,
        .since = is_replayed || time < LONGEST_DELAY_NS ? 0 : time - LONGEST_DELAY_NS,
        .settled = time,
        .until = SYMBOL_FOREVER,
    };
    SCOPED(inlined_list_free) struct inlined_list included = {0};
    if (type == STREAM_LOAD) {
        bool is_sparse = is_replayed && parser->old_code_is_sparse;
        bool is_whole = read_sites(parser, body, is_sparse);
        symbol.inlining = inlining_finish(&parser->inlining);
        if (!is_whole)
            return false;
        if (is_sparse)
            symbol.includes = list_calls(&included, symbol.inlining);
        symbol.name = name_of(parser, id_map_get(&parser->name_of_method, method));
        symbol.kind = symbol.name == unknown_method ? SYMBOL_UNKNOWN : SYMBOL_JIT;
        id_map_set(&parser->code_at, start, id_pair(hash_of(method), (uint32_t)size));
    } else if (type == STREAM_UNLOAD) {
        // A replay can overtake the queue, and name the successor before this is heard of.
        uint64_t code = id_map_get(&parser->code_at, start);
        if (code >> 32 != hash_of(method))
            return true;
        id_map_set(&parser->code_at, start, 0);
        symbol.end = start + (uint32_t)code;
        symbol.since = time;
        symbol.kind = SYMBOL_UNKNOWN;
        symbol.name = "";
    } else if (type == STREAM_STUB) {
        parser->text.size = 0;
        const char *name = cursor_string(body);
        buffer_printf(&parser->text, "[%.*s]", LONGEST_NAME, name);
        symbol.module = hotspot_stub_module(name);
        symbol.name = buffer_text(&parser->text);
        symbol.kind = SYMBOL_STUB;
    }
    if (!symbol.name || body->failed)
        return false;
    if (symbol.end > symbol.start)
        sink.add(sink.context, &symbol);
    return true;
}

// Nothing marks where a record begins, so nothing after a wrong size can be trusted.
static void lose_track(struct agent_stream_parser *parser) {
    parser->is_lost = true;
    parser->bad_records++;
}

void agent_stream_feed(struct agent_stream_parser *parser, const char *bytes, size_t size,
                       uint32_t pid, struct symbol_sink sink) {
    if (parser->is_lost || !size)
        return;
    buffer_append(&parser->pending, bytes, size);
    struct cursor rest = cursor_over(parser->pending.bytes, parser->pending.size);
    if (!parser->has_header) {
        if (rest.left < HEADER_SIZE)
            return;
        struct cursor header = cursor_split(&rest, HEADER_SIZE);
        if (cursor_u64(&header) != STREAM_MAGIC)
            lose_track(parser);
        parser->clock_offset = cursor_u64(&header);
        parser->has_header = true;
    }
    while (!parser->is_lost && rest.left >= SMALLEST_RECORD) {
        struct cursor ahead = rest;
        uint32_t record_size = cursor_u32(&ahead);
        if (record_size < SMALLEST_RECORD || record_size > STREAM_LARGEST_RECORD) {
            lose_track(parser);
        } else if (record_size <= rest.left) {
            struct cursor body = cursor_split(&rest, record_size);
            cursor_u32(&body);
            ++*(read_record(parser, &body, pid, sink) ? &parser->records : &parser->bad_records);
        } else {
            break;
        }
    }
    buffer_consume(&parser->pending, parser->pending.size - rest.left);
}

void agent_stream_parser_free(struct agent_stream_parser *parser) {
    buffer_free(&parser->pending);
    buffer_free(&parser->text);
    interner_free(&parser->names);
    id_map_free(&parser->name_of_method);
    id_map_free(&parser->code_at);
    inlining_builder_free(&parser->inlining);
}

static void take(struct feed *feed, const char *bytes, size_t size) {
    struct agent_stream_parser *parser = feed->parser;
    parser->old_code_is_sparse = feed->settings.hides_inlined;
    agent_stream_feed(parser, bytes, size, feed->settings.pid, tsv_writer_sink(&feed->log));
}

static struct feed_counts count(const struct feed *feed) {
    const struct agent_stream_parser *parser = feed->parser;
    return (struct feed_counts){feed->offset, parser->records, parser->bad_records, false};
}

static void release(struct feed *feed) {
    agent_stream_parser_free(feed->parser);
}

const struct feed_format AGENT_STREAM_FORMAT = {
    "hotspot-agent", sizeof(struct agent_stream_parser), take, NULL, NULL, count, release};

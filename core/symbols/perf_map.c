#include "symbols/perf_map.h"

#include "base/text.h"
#include "symbols/lines.h"

// The rest of a longer line is dropped, and its name is marked as cut.
#define LONGEST_LINE ((size_t)64 << 10)

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t';
}

// Reads a number and the blanks that must follow it.
static const char *scan_field(const char *text, uint64_t *value) {
    text = text ? scan_hex(text, value) : NULL;
    return text && is_blank(*text) ? text + strspn(text, " \t") : NULL;
}

// `text` has room for a NUL after its `size` bytes.
static void parse_record(struct perf_map_parser *parser, char *text, size_t size, bool is_cut,
                         const struct symbol *defaults, struct symbol_sink sink) {
    while (size && is_blank(text[size - 1]))
        size--;
    text[size] = '\0';
    bool has_nul = strlen(text) < size;
    text += text_mark_size(text);
    text += strspn(text, " \t");
    if (!*text && !has_nul)
        return;

    struct symbol symbol = *defaults;
    uint64_t length = 0;
    const char *name = scan_field(scan_field(text, &symbol.start), &length);
    if (has_nul || !name || __builtin_add_overflow(symbol.start, length, &symbol.end)) {
        parser->bad_lines++;
        return;
    }
    parser->records++;
    if (!length)
        return;
    jit_name_parse(&parser->name, name, is_cut, &symbol);
    sink.add(sink.context, &symbol);
}

// A record that lost its newline has the next one on the same line.
static void take_cut_records(struct perf_map_parser *parser, bool is_last,
                             const struct symbol *defaults, struct symbol_sink sink) {
    const struct jit_dialect *dialect = &parser->name.dialect;
    char *text = buffer_text(&parser->line);
    size_t done = 0, size;
    while (dialect->measure_cut_record &&
           (size = dialect->measure_cut_record(text + done, parser->line.size - done, is_last))) {
        char next = text[done + size];
        parse_record(parser, text + done, size, true, defaults, sink);
        done += size;
        text[done] = next;
    }
    if (done)
        buffer_consume(&parser->line, done);
}

static void extend_line(struct perf_map_parser *parser, const char *bytes, size_t size,
                        const struct symbol *defaults, struct symbol_sink sink) {
    // A file that was emptied under its writer has a hole of zeros before the next record.
    for (; size && !parser->line.size && !*bytes; size--)
        bytes++;
    while (size && !parser->line_is_cut) {
        size_t room = LONGEST_LINE - parser->line.size, taken = size < room ? size : room;
        parser->line_is_cut = !room;
        buffer_append(&parser->line, bytes, taken);
        take_cut_records(parser, false, defaults, sink);
        bytes += taken;
        size -= taken;
    }
}

static void end_line(struct perf_map_parser *parser, const struct symbol *defaults,
                     struct symbol_sink sink) {
    parse_record(parser, buffer_text(&parser->line), parser->line.size, parser->line_is_cut,
                 defaults, sink);
    parser->line.size = 0;
    parser->line_is_cut = false;
}

void perf_map_feed(struct perf_map_parser *parser, const char *bytes, size_t size,
                   const struct symbol *defaults, struct symbol_sink sink) {
    while (size) {
        // CRLF reads as a line and then a blank one.
        size_t length = 0;
        while (length < size && bytes[length] != '\n' && bytes[length] != '\r')
            length++;
        extend_line(parser, bytes, length, defaults, sink);
        if (length == size)
            return;
        end_line(parser, defaults, sink);
        bytes += length + 1;
        size -= length + 1;
    }
}

void perf_map_finish(struct perf_map_parser *parser, const struct symbol *defaults,
                     struct symbol_sink sink) {
    take_cut_records(parser, true, defaults, sink);
    end_line(parser, defaults, sink);
}

void perf_map_parser_free(struct perf_map_parser *parser) {
    buffer_free(&parser->line);
    jit_name_free(&parser->name);
}

#include "symbols/tsv.h"

#include <inttypes.h>
#include <strings.h>

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/vector.h"
#include "symbols/inlining.h"
#include "symbols/lines.h"

#define FLUSH_SIZE ((size_t)64 << 10)

enum column {
    PID,
    START,
    END,
    SINCE,
    SETTLED,
    UNTIL,
    KIND,
    NAME,
    MODULE,
    TIER,
    SOURCE,
    LINE,
    INLINED_CALLS,
    INLINED_RANGES,
    INCLUDES,
    CALLERS,
    LOADED_FROM,
    COLUMN_COUNT
};

static const struct {
    const char *title;
    bool required;
} columns[COLUMN_COUNT] = {
    [PID] = {"pid", true},
    [START] = {"start", true},
    [END] = {"end", true},
    [SINCE] = {"since_ns", false},
    [SETTLED] = {"settled_ns", false},
    [UNTIL] = {"until_ns", false},
    [KIND] = {"kind", true},
    [NAME] = {"name", true},
    [MODULE] = {"module", false},
    [TIER] = {"tier", false},
    [SOURCE] = {"file", false},
    [LINE] = {"line", false},
    [INLINED_CALLS] = {"inlined_calls", false},
    [INLINED_RANGES] = {"inlined_ranges", false},
    [INCLUDES] = {"includes_inlined", false},
    [CALLERS] = {"callers", false},
    [LOADED_FROM] = {"loaded_from", false},
};

// The meaning of each of a file's columns: COLUMN_COUNT for one that is not known.
typedef VECTOR(enum column) column_order;

void tsv_writer_add_header(struct tsv_writer *writer) {
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        buffer_printf(&writer->rows, "%s%c", columns[column].title,
                      column + 1 < COLUMN_COUNT ? '\t' : '\n');
}

static void write_rows(struct tsv_writer *writer) {
    // A failed write may have left half a row, to which nothing must be joined.
    if (!writer->failure && writer->rows.size)
        writer->failure = io_flush(writer->fd, &writer->rows);
    writer->rows.size = 0;
}

static void add_row(void *context, const struct symbol *symbol) {
    struct tsv_writer *writer = context;
    struct buffer *rows = &writer->rows;
    buffer_printf(rows, "%" PRIu32 "\t0x%" PRIx64 "\t0x%" PRIx64 "\t%" PRIu64 "\t%" PRIu64 "\t",
                  symbol->pid, symbol->start, symbol->end, symbol->since, symbol->settled);
    if (symbol->until != SYMBOL_FOREVER)
        buffer_printf(rows, "%" PRIu64, symbol->until);
    const char *texts[] = {symbol_kind_name(symbol->kind), symbol->name, symbol->module,
                           symbol->tier, symbol->file};
    for (size_t at = 0; at < COUNT_OF(texts); at++) {
        buffer_append_char(rows, '\t');
        if (texts[at])
            text_append_escaped(rows, texts[at], strlen(texts[at]));
    }
    buffer_append_char(rows, '\t');
    if (symbol->line)
        buffer_printf(rows, "%" PRIu32, symbol->line);
    inlining_append_fields(rows, symbol->inlining);
    buffer_append_char(rows, '\t');
    if (symbol->includes && symbol->kind == SYMBOL_JIT)
        text_append_escaped(rows, symbol->includes, strlen(symbol->includes));
    buffer_append_char(rows, '\t');
    if (symbol->callers)
        text_append_escaped(rows, symbol->callers, strlen(symbol->callers));
    buffer_append_char(rows, '\t');
    if (symbol->loaded_from)
        text_append_escaped(rows, symbol->loaded_from, strlen(symbol->loaded_from));
    buffer_append_char(rows, '\n');
    if (rows->size >= FLUSH_SIZE)
        write_rows(writer);
}

struct symbol_sink tsv_writer_sink(struct tsv_writer *writer) {
    return (struct symbol_sink){add_row, writer};
}

struct error *tsv_writer_flush(struct tsv_writer *writer) {
    write_rows(writer);
    struct error *failure = writer->failure;
    writer->failure = NULL;
    return failure;
}

void tsv_writer_free(struct tsv_writer *writer) {
    buffer_free(&writer->rows);
    error_free(writer->failure);
    writer->failure = NULL;
}

static char *trim(char *text) {
    text += strspn(text, " ");
    for (size_t size = strlen(text); size && text[size - 1] == ' '; size--)
        text[size - 1] = '\0';
    return text;
}

static struct error *read_header(char *line, column_order *order) {
    bool present[COLUMN_COUNT + 1] = {0};
    while (line) {
        const char *title = trim(strsep(&line, "\t"));
        enum column column = 0;
        while (column < COLUMN_COUNT && strcasecmp(title, columns[column].title) != 0)
            column++;
        if (column < COLUMN_COUNT && present[column])
            return error_new("malformed", "the header has the column %s twice", title);
        present[column] = true;
        vector_push(order, column);
    }
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        if (columns[column].required && !present[column])
            return error_new("malformed", "the header has no column %s; tabs separate the columns",
                             columns[column].title);
    return NULL;
}

// Leaves `*value` as it is when an optional field is empty.
static struct error *read_number(char **fields, enum column column, uint64_t *value) {
    const char *text = fields[column] ? trim(fields[column]) : "";
    if (!*text && !columns[column].required)
        return NULL;
    bool is_address = column == START || column == END;
    const char *rest = is_address ? scan_hex(text, value) : scan_decimal(text, value);
    if (!rest || *rest)
        return error_new("malformed", "%s is not a %s number of up to 64 bits",
                         columns[column].title, is_address ? "hexadecimal" : "decimal");
    if ((column == PID || column == LINE) && *value > UINT32_MAX)
        return error_new("malformed", "%s is too large", columns[column].title);
    return NULL;
}

static struct error *read_fields(char **fields, struct symbol *symbol) {
    uint64_t numbers[COLUMN_COUNT] = {[UNTIL] = SYMBOL_FOREVER};
    for (enum column column = PID; column <= UNTIL; column++) {
        if (column == SETTLED)
            numbers[SETTLED] = numbers[SINCE];
        TRY(read_number(fields, column, &numbers[column]));
    }
    TRY(read_number(fields, LINE, &numbers[LINE]));
    if (numbers[END] < numbers[START])
        return error_new("malformed", "end lies before start");
    *symbol = (struct symbol){
        .pid = (uint32_t)numbers[PID],
        .start = numbers[START],
        .end = numbers[END],
        .since = numbers[SINCE],
        .settled = numbers[SETTLED],
        .until = numbers[UNTIL],
        .name = fields[NAME],
        .module = fields[MODULE],
        .tier = fields[TIER],
        .file = fields[SOURCE],
        .includes = fields[INCLUDES],
        .callers = fields[CALLERS],
        .loaded_from = fields[LOADED_FROM],
        .line = (uint32_t)numbers[LINE],
    };
    if (!fields[KIND] || !symbol_kind_parse(trim(fields[KIND]), &symbol->kind))
        return error_new("malformed", "kind is not one that this version of jitprof knows");
    return NULL;
}

static struct error *read_row(char *line, column_order *order, struct symbol_sink sink) {
    char *fields[COLUMN_COUNT + 1] = {0};
    bool has_escapes = strchr(line, '\\') != NULL;
    // Editors drop the tabs at the end of a line, so empty last fields may be absent.
    vector_each (column, order) {
        char *field = strsep(&line, "\t");
        if (field && has_escapes)
            text_unescape(field);
        if (!field && *column < COLUMN_COUNT && columns[*column].required)
            return error_new("malformed", "the row ends before %s", columns[*column].title);
        fields[*column] = field;
    }
    if (line && line[strspn(line, " \t")])
        return error_new("malformed", "the row has more fields than the header");
    struct symbol symbol;
    TRY(read_fields(fields, &symbol));
    SCOPED(inlining_builder_free) struct inlining_builder builder = {0};
    if (!inlining_parse(&builder, fields[INLINED_CALLS], fields[INLINED_RANGES]))
        return error_new("malformed", "inlined_calls and inlined_ranges do not describe a tree");
    symbol.inlining = inlining_finish(&builder);
    sink.add(sink.context, &symbol);
    return NULL;
}

struct error *tsv_read(int fd, struct symbol_sink sink) {
    SCOPED(line_reader_free) struct line_reader reader = {.fd = fd};
    column_order order = {0};
    struct error *error = NULL;
    char *line;
    while (!error && !(error = line_reader_next(&reader, &line)) && line) {
        if (!line[strspn(line, " \t")])
            continue;
        error = order.count ? read_row(line, &order, sink) : read_header(line, &order);
        error = error_context(error, "line %zu", reader.number);
    }
    vector_free(&order);
    return error;
}

// The layouts are those of src/runtime/symtab.go, runtime2.go and symtabinl.go in Go 1.13 to 1.26.
#include "runtime/go/table.h"

#include "base/cursor.h"
#include "base/memory.h"
#include "elf/elf_facts.h"
#include "unwind/remote.h"

enum {
    MODULE_WORDS = 48,
    LARGEST_DATA = 128 << 20,
    USUALLY_CACHED = 2 << 20,
    LONGEST_TEXT = 4096,
    RUNTIME_FUNCTIONS = 10000, // the runtime comes first, and has fewer
    INLINE_INDEX_TABLE = 2,    // among a function's tables by pc
};

// A format is known by its first word, and named for the release that brought it.
struct format {
    uint32_t magic;
    uint8_t word;                 // the size of a function's entry, and of a reference to its data
    uint8_t record_size;          // of a function, whose last byte counts those references
    uint8_t tree_index;           // which of them is the tree of inlined calls
    uint8_t call_size, call_name; // a call's place in its caller follows its name
    uint8_t data_word;            // of the module: what the references count from
};

static const struct format FORMATS[] = {
    {0xfffffffb, 8, 40, 4, 20, 12, 0},  // 1.2
    {0xfffffffa, 8, 44, 3, 20, 12, 0},  // 1.16
    {0xfffffff0, 4, 40, 3, 20, 12, 38}, // 1.18
    {0xfffffff1, 4, 44, 3, 16, 4, 40},  // 1.20
};

struct go_table {
    struct remote file; // by offset
    struct remote_cache pages;
    const struct elf_image *image;
    const struct format *format;
    uint8_t instruction_size;
    uint64_t names, units, files, by_pc, records, index, count, text, data;
    struct buffer scratch;
};

// A function's record, from after its entry. Format 1.2 has no `unit`.
struct record {
    uint32_t name, arguments, deferred, sizes, files, lines, table_count, unit;
};

struct function {
    uint64_t start, end, address;
    struct record record;
};

static bool read_file(struct remote *remote, uint64_t offset, void *bytes, size_t size) {
    const struct go_table *table = (struct go_table *)remote;
    return elf_file_read_padded(elf_image_file(table->image), offset, bytes, size);
}

bool go_table_read(struct go_table *table, uint64_t address, void *bytes, size_t size) {
    uint64_t offset;
    if (table->pages.size > USUALLY_CACHED)
        remote_cache_free(&table->pages);
    return elf_image_offset_of_address(table->image, address, &offset) &&
           remote_read(&table->pages.remote, offset, bytes, size);
}

// 0 if it cannot be read.
static uint64_t number_at(struct go_table *table, uint64_t address, size_t size) {
    uint64_t number = 0;
    return go_table_read(table, address, &number, size) ? number : 0;
}

// It lasts until the next call.
static char *text_at(struct go_table *table, uint64_t address) {
    struct buffer *text = &table->scratch;
    char piece[64];
    text->size = 0;
    for (size_t length = sizeof piece; length == sizeof piece && text->size < LONGEST_TEXT;) {
        bool is_read = go_table_read(table, address + text->size, piece, sizeof piece);
        length = is_read ? strnlen(piece, sizeof piece) : 0;
        buffer_append(text, piece, length);
    }
    return buffer_text(text);
}

// Checks whether `words` is the runtime's moduledata, and takes the places of the table's parts
// from it. A stripped file has no symbol for it, so it is recognised by how it points at the table.
static bool take_module(struct go_table *table, const uint64_t *words) {
    bool is_oldest = words[3] == words[0] + 16 && words[1] == words[2];
    if (!is_oldest && (words[1] - words[0] - 1 > 256 || words[2] != words[3]))
        return false;
    uint64_t header = number_at(table, words[0], 8);
    const struct format *format = NULL;
    for (size_t index = 0; index < COUNT_OF(FORMATS); index++)
        if (FORMATS[index].magic == (uint32_t)header && is_oldest == (index == 0))
            format = &FORMATS[index];
    table->format = format;
    table->instruction_size = (uint8_t)(header >> 48);
    table->count = number_at(table, words[0] + 8, 4);
    if (!format || table->count + 1 != words[is_oldest ? 4 : 17])
        return false;
    table->names = words[is_oldest ? 0 : 1];
    table->units = words[is_oldest ? 6 : 4];
    table->files = words[is_oldest ? 0 : 7];
    table->by_pc = words[is_oldest ? 0 : 10];
    table->records = words[is_oldest ? 0 : 13];
    table->index = words[is_oldest ? 3 : 16];
    if (!format->data_word)
        return true;
    table->text = words[22];
    table->data = words[format->data_word];
    // The bounds of the types come just before. In another layout they would hardly be in order.
    const uint64_t *types = words + format->data_word - 3;
    return types[0] < types[1] && go_table_read(table, table->data, &header, 1);
}

// In a position-independent file, some linkers leave zeros or wrong values in the place of
// pointers.
static void relocate(const struct elf_file *file, uint64_t start, uint64_t *words, size_t count) {
    GElf_Shdr section;
    if (!elf_file_find_section(file, ".rela.dyn", &section) &&
        !elf_file_find_section(file, ".rela", &section))
        return;
    struct elf_records records;
    elf_records_start(&records, file, &section);
    for (GElf_Rela each; elf_records_next_relocation(&records, &each);)
        if (!GELF_R_SYM(each.r_info) && (each.r_offset - start) / 8 < count)
            words[(each.r_offset - start) / 8] = (uint64_t)each.r_addend;
}

static bool find_module(struct go_table *table) {
    const struct elf_file *file = elf_image_file(table->image);
    GElf_Shdr section;
    if ((!elf_file_find_section(file, ".go.module", &section) &&
         !elf_file_find_section(file, ".noptrdata", &section)) ||
        section.sh_size > LARGEST_DATA)
        return false;
    size_t count = section.sh_size / 8;
    uint64_t *words = xcalloc(count + MODULE_WORDS, 8);
    bool is_read = elf_file_read(file, section.sh_offset, words, count * 8), is_found = false;
    relocate(file, section.sh_addr, words, count);
    for (size_t at = 0; is_read && !is_found && at < count; at++)
        is_found = take_module(table, words + at);
    free(words);
    return is_found;
}

static struct go_table *new_table(const struct elf_image *image) {
    struct go_table *table = xcalloc(1, sizeof *table);
    table->file.read = read_file;
    table->pages = remote_cache_new(&table->file, (size_t)2 * USUALLY_CACHED);
    table->image = image;
    return table;
}

struct go_table *go_table_open(const struct elf_image *image) {
    struct go_table *table = new_table(image);
    if (find_module(table))
        return table;
    go_table_close(table);
    return NULL;
}

void go_table_close(struct go_table *table) {
    if (!table)
        return;
    remote_cache_free(&table->pages);
    buffer_free(&table->scratch);
    free(table);
}

// The index has an entry and a record's offset for each function, and then the end of the last.
static uint64_t index_field(struct go_table *table, uint64_t number, unsigned field) {
    return number_at(table, table->index + (2 * number + field) * table->format->word,
                     table->format->word);
}

static bool read_function(struct go_table *table, uint64_t number, struct function *function) {
    function->start = table->text + index_field(table, number, 0);
    function->end = table->text + index_field(table, number + 1, 0);
    function->address = table->records + index_field(table, number, 1);
    bool is_read = go_table_read(table, function->address + table->format->word, &function->record,
                                 sizeof function->record);
    if (table->format == FORMATS)
        function->record.unit = 0;
    return is_read;
}

static bool find_function(struct go_table *table, uint64_t address, struct function *function) {
    uint64_t low = 0, high = table->count;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        if (table->text + index_field(table, middle, 0) <= address)
            low = middle;
        else
            high = middle;
    }
    return read_function(table, low, function) && address >= function->start &&
           address < function->end;
}

// Returns the value for an offset from a pc-value table, or -1. Such a table is a list of changes
// to the value, each with the length of code for which it holds.
static int32_t value_at(struct go_table *table, uint64_t list, uint64_t offset_in_function) {
    uint8_t piece[256];
    uint64_t address = table->by_pc + list, end = 0;
    uint32_t value = UINT32_MAX;
    while (list && go_table_read(table, address, piece, sizeof piece)) {
        struct cursor cursor = cursor_over(piece, sizeof piece);
        while (cursor.left >= 20) {
            uint32_t change = (uint32_t)cursor_uleb128(&cursor);
            uint32_t length = (uint32_t)cursor_uleb128(&cursor);
            if ((!change && end) || (!length && end) || cursor.failed)
                return -1;
            value += -(change & 1) ^ change >> 1;
            end += (uint64_t)length * table->instruction_size;
            if (offset_in_function < end)
                return (int32_t)value;
        }
        if (!end)
            break;
        address += sizeof piece - cursor.left;
    }
    return -1;
}

// Type arguments become "[...]", as in Go's own stack traces.
static const char *keep_name(struct go_table *table, uint32_t name, struct interner *texts) {
    const char *text = text_at(table, table->names + name);
    const char *open = strchr(text, '['), *close = strrchr(text, ']');
    if (!open || !close || close < open || strncmp(text, "type", 4) == 0)
        return interner_keep(texts, text);
    SCOPED(buffer_free) struct buffer shorter = {0};
    buffer_printf(&shorter, "%.*s[...%s", (int)(open - text), text, close);
    return interner_keep(texts, buffer_text(&shorter));
}

static struct go_call call_at(struct go_table *table, const struct record *record, uint32_t name,
                              uint64_t offset, struct interner *texts) {
    struct go_call call = {.name = keep_name(table, name, texts), .file = ""};
    int32_t file = value_at(table, record->files, offset);
    int32_t line = value_at(table, record->lines, offset);
    uint64_t listed = table->units + 4 * ((uint64_t)record->unit + (uint32_t)file);
    if (file >= 0)
        call.file =
            interner_keep(texts, text_at(table, table->files + number_at(table, listed, 4)));
    call.line = line > 0 ? (uint32_t)line : 0;
    return call;
}

// The record is followed by the offsets of its further tables, and then by its references to data.
static uint64_t find_tree(struct go_table *table, const struct function *function) {
    const struct format *format = table->format;
    uint64_t tables = function->address + format->record_size;
    uint64_t references = tables + 4 * (uint64_t)function->record.table_count;
    references += references % format->word;
    if (function->record.table_count <= INLINE_INDEX_TABLE ||
        number_at(table, tables - 1, 1) <= format->tree_index)
        return 0;
    uint64_t tree =
        number_at(table, references + (uint64_t)format->tree_index * format->word, format->word);
    return tree == UINT32_MAX ? 0 : table->data + tree;
}

bool go_table_describe(struct go_table *table, uint64_t address, struct interner *texts,
                       struct go_place *place) {
    const struct format *format = table->format;
    struct function function;
    if (!find_function(table, address, &function))
        return false;
    const struct record *record = &function.record;
    uint64_t offset = address - function.start, tree = find_tree(table, &function);
    uint64_t tables = function.address + format->record_size;
    uint64_t indexes = tree ? number_at(table, tables + UINT64_C(4) * INLINE_INDEX_TABLE, 4) : 0;
    // C functions that Go's own linker has taken in are listed with no tables.
    int32_t size = value_at(table, record->sizes, offset);
    place->frame_size = (uint32_t)size;
    place->count = 0;
    for (int32_t index; place->count < GO_DEEPEST_INLINING - 1 &&
                        (index = value_at(table, indexes, offset)) >= 0;) {
        uint64_t call =
            number_at(table, tree + (uint64_t)index * format->call_size + format->call_name, 8);
        place->calls[place->count++] = call_at(table, record, (uint32_t)call, offset, texts);
        offset = call >> 32;
    }
    place->calls[place->count++] = call_at(table, record, record->name, offset, texts);
    return size >= 0 && *place->calls[place->count - 1].name &&
           elf_file_is_unchanged(elf_image_file(table->image));
}

uint64_t go_table_find(struct go_table *table, const char *name) {
    struct function function;
    for (uint64_t number = 0; number < table->count && number < RUNTIME_FUNCTIONS; number++)
        if (read_function(table, number, &function) &&
            strcmp(text_at(table, table->names + function.record.name), name) == 0)
            return function.start;
    return 0;
}

bool go_is_program(const struct elf_image *image) {
    return elf_image_file(image)->is_64_bit && elf_image_has_section(image, ".go.buildinfo");
}

// Since Go 1.18 the text follows a header of 32 bytes. Before, the header pointed at a Go string.
void go_append_version(const struct elf_image *image, struct buffer *version) {
    GElf_Shdr section;
    if (!elf_file_find_section(elf_image_file(image), ".go.buildinfo", &section))
        return;
    struct go_table *file = new_table(image);
    uint64_t text = section.sh_addr + 33, size = number_at(file, text - 1, 1);
    if (!(number_at(file, section.sh_addr + 15, 1) & 2)) {
        uint64_t string = number_at(file, section.sh_addr + 16, 8);
        text = number_at(file, string, 8);
        size = number_at(file, string + 8, 1);
    }
    if (go_table_read(file, text, buffer_reserve(version, size), size))
        version->size += size;
    go_table_close(file);
}

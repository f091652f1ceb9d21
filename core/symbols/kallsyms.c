#include "symbols/kallsyms.h"

#include <fcntl.h>

#include "base/interner.h"
#include "base/memory.h"
#include "base/search.h"
#include "base/text.h"
#include "elf/demangle.h"
#include "symbols/lines.h"

#define KERNEL_PROPER 0
#define NO_NAME 0
#define SMALLEST_PAGE 4096
#define MOST_SYMBOLS (8U << 20)
#define LONGEST_NAME 511

struct entry {
    uint64_t start;
    uint32_t name; // offset in `names`; an entry with NO_NAME only ends the one before it
    uint16_t module;
    uint16_t size; // 0 when the next entry decides
};

struct extent {
    uint64_t start, end;
};

struct kallsyms {
    VECTOR(struct entry) entries;
    struct buffer names;
    struct interner modules;
    VECTOR(struct extent) extents; // by module, for those that /proc/modules lists
};

struct listing {
    uint64_t address;
    char type;
    const char *name, *module; // `module` is NULL for the kernel proper
    size_t name_size;
};

// "ADDRESS TYPE NAME", and for a module a tab and "[MODULE]".
static bool parse_listing(char *line, struct listing *listing) {
    const char *rest = scan_hex(line, &listing->address);
    if (!rest || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
        return false;
    char *name = line + (rest - line) + 3, *end = name + strcspn(name, " \t");
    char *module = strchr(end, '[');
    *end = '\0';
    if (module)
        module[strcspn(module, "]")] = '\0';
    listing->type = rest[1];
    listing->name = name;
    listing->name_size = (size_t)(end - name);
    listing->module = module ? module + 1 : NULL;
    return end > name && listing->name_size <= LONGEST_NAME;
}

static bool is_text(const struct listing *listing) {
    return strchr("tTwW", listing->type);
}

bool kallsyms_is_function(const char *name) {
    return name[0] != '_' ||
           !(text_starts_with(name, "__pfx_") || text_starts_with(name, "__cfi_") ||
             strcmp(name, "_etext") == 0 || strcmp(name, "_einittext") == 0);
}

// The kernel proper is listed in order, so what ends one of its functions can be noted in that
// function. With padding before each function, this halves the entries.
static bool end_last_function(struct kallsyms *table, uint64_t address) {
    if (!table->entries.count)
        return false;
    struct entry *last = &table->entries.items[table->entries.count - 1];
    if (last->module != KERNEL_PROPER || address <= last->start)
        return false;
    if (last->name == NO_NAME || last->size)
        return true;
    if (address - last->start > UINT16_MAX)
        return false;
    last->size = (uint16_t)(address - last->start);
    return true;
}

static void add_listing(struct kallsyms *table, const struct listing *listing) {
    uint32_t module =
        listing->module ? interner_add_text(&table->modules, listing->module) : KERNEL_PROPER;
    bool is_label = listing->name[0] == '$' || text_starts_with(listing->name, ".L");
    if (is_label || module > UINT16_MAX)
        return;
    struct entry entry = {.start = listing->address, .module = (uint16_t)module};
    if (is_text(listing) && kallsyms_is_function(listing->name)) {
        entry.name = (uint32_t)table->names.size;
        buffer_append(&table->names, listing->name,
                      demangle_length_without_clone(listing->name, listing->name_size));
        buffer_append_char(&table->names, '\0');
    } else if (module == KERNEL_PROPER && end_last_function(table, listing->address)) {
        return;
    }
    vector_push(&table->entries, entry);
}

static struct error *read_listings(struct kallsyms *table, int fd) {
    SCOPED(line_reader_free) struct line_reader reader = {.fd = fd};
    bool any_text = false, any_address = false;
    for (;;) {
        char *line;
        TRY(line_reader_next(&reader, &line));
        if (!line)
            break;
        if (reader.number > MOST_SYMBOLS)
            return error_new("limit", "more than %u kernel symbols", MOST_SYMBOLS);
        struct listing listing;
        if (!parse_listing(line, &listing))
            continue;
        any_text |= is_text(&listing);
        any_address |= is_text(&listing) && listing.address;
        if (listing.address)
            add_listing(table, &listing);
    }
    if (!any_text)
        return error_new("malformed", "kallsyms lists no kernel function");
    if (!any_address)
        return error_new("hidden", "the kernel hides its addresses (kernel.kptr_restrict)");
    return NULL;
}

// "NAME SIZE USES USERS STATE ADDRESS"
static struct error *read_extents(struct kallsyms *table, int fd) {
    SCOPED(line_reader_free) struct line_reader reader = {.fd = fd};
    while (table->extents.count < table->modules.entries.count)
        vector_push(&table->extents, (struct extent){0});
    while (fd >= 0) {
        char *line;
        TRY(line_reader_next(&reader, &line));
        if (!line)
            break;
        const char *name = strsep(&line, " "), *address = line ? strstr(line, " 0x") : NULL;
        uint64_t start, size;
        if (!address || !scan_decimal(line, &size) || !scan_hex(address + 1, &start))
            continue;
        uint32_t module = interner_add_text(&table->modules, name);
        if (module < table->extents.count)
            table->extents.items[module] = (struct extent){start, start + size};
    }
    return NULL;
}

// Among aliases the one to show comes last. Where a region ends, the other names are markers too.
static int compare_entries(const void *left_entry, const void *right_entry, void *names) {
    const struct entry *left = left_entry, *right = right_entry;
    if (left->start != right->start)
        return COMPARE(left->start, right->start);
    if (left->name == NO_NAME || right->name == NO_NAME)
        return COMPARE(right->name, left->name);
    size_t left_underscores = strspn((char *)names + left->name, "_");
    size_t right_underscores = strspn((char *)names + right->name, "_");
    return left_underscores != right_underscores ? COMPARE(right_underscores, left_underscores)
                                                 : COMPARE(right->name, left->name);
}

static void sort_and_drop_aliases(struct kallsyms *table) {
    struct entry *entries = table->entries.items;
    if (!entries)
        return;
    qsort_r(entries, table->entries.count, sizeof *entries, compare_entries, table->names.bytes);
    size_t kept = 0;
    for (size_t at = 0; at < table->entries.count; at++) {
        struct entry entry = entries[at];
        if (kept && entries[kept - 1].start == entry.start) {
            kept--;
            entry.size = entry.size ? entry.size : entries[kept].size;
        }
        entries[kept++] = entry;
    }
    table->entries.count = kept;
}

struct error *kallsyms_read(int fd, int modules_fd, struct kallsyms **table) {
    struct kallsyms *fresh = xcalloc(1, sizeof *fresh);
    interner_add_text(&fresh->modules, "kernel");
    buffer_append_char(&fresh->names, '\0');
    struct error *error = read_listings(fresh, fd);
    if (!error)
        error = read_extents(fresh, modules_fd);
    if (error) {
        kallsyms_free(fresh);
        *table = NULL;
        return error;
    }
    sort_and_drop_aliases(fresh);
    *table = fresh;
    return NULL;
}

void kallsyms_free(struct kallsyms *table) {
    if (!table)
        return;
    vector_free(&table->entries);
    vector_free(&table->extents);
    buffer_free(&table->names);
    interner_free(&table->modules);
    free(table);
}

static uint64_t end_of(const struct kallsyms *table, const struct entry *entry) {
    const struct entry *next = entry + 1;
    bool is_last = next == table->entries.items + table->entries.count;
    uint64_t limit = is_last ? UINT64_MAX : next->start;
    struct extent extent = table->extents.items[entry->module];
    uint64_t end;
    if (entry->size)
        end = entry->start + entry->size;
    else if (entry->start >= extent.start && entry->start < extent.end)
        end = extent.end;
    else if (!is_last && next->module == entry->module &&
             limit - entry->start <= LARGEST_KERNEL_FUNCTION)
        end = limit;
    else // Nothing says where the region ends, so only the function's first page is certain.
        end = (entry->start | (SMALLEST_PAGE - 1)) + 1;
    return end < limit ? end : limit;
}

bool kallsyms_find(const struct kallsyms *table, uint64_t address,
                   struct kernel_function *function) {
    size_t after = COUNT_UP_TO(table->entries.items, table->entries.count, start, address);
    if (!after)
        return false;
    const struct entry *entry = &table->entries.items[after - 1];
    uint64_t end = end_of(table, entry);
    if (entry->name == NO_NAME || address >= end)
        return false;
    *function = (struct kernel_function){entry->start, end, table->names.bytes + entry->name,
                                         interner_get(&table->modules, entry->module)};
    return true;
}

uint64_t kallsyms_text_start(int fd) {
    SCOPED(line_reader_free) struct line_reader reader = {.fd = fd};
    struct error *error;
    char *line;
    while (!(error = line_reader_next(&reader, &line)) && line) {
        struct listing listing;
        if (parse_listing(line, &listing) && strcmp(listing.name, "_text") == 0)
            return listing.address;
    }
    error_free(error);
    return 0;
}

struct kallsyms *kallsyms_of_running_kernel(void) {
    SCOPED_FD int symbols = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    SCOPED_FD int modules = open("/proc/modules", O_RDONLY | O_CLOEXEC);
    struct kallsyms *table = NULL;
    if (symbols >= 0)
        error_free(kallsyms_read(symbols, modules, &table));
    return table;
}

uint64_t kallsyms_running_text_start(void) {
    SCOPED_FD int symbols = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    return symbols >= 0 ? kallsyms_text_start(symbols) : 0;
}

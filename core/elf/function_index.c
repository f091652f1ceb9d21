#include "elf/function_index.h"

#include "base/memory.h"
#include "base/search.h"

// A linker that folds identical code can give one function thousands of names.
#define MOST_ALIASES 32

enum visibility {
    LOCAL,
    EXPORTED
};

struct function_source {
    const struct elf_file *file;
    GElf_Shdr names;
};

struct indexed_function {
    uint64_t start;
    uint32_t size, name;
    uint32_t outer; // 1 + the position of the nearest earlier function that ends later, or 0
    uint16_t source;
    uint8_t visibility;
    bool is_weak;
};

static uint64_t end_of(const struct indexed_function *function) {
    return function->start + function->size;
}

static bool is_function(const struct elf_file *file, const GElf_Sym *symbol) {
    if (!symbol->st_name || symbol->st_shndx == SHN_UNDEF || !symbol->st_size ||
        symbol->st_size > UINT32_MAX || symbol->st_value > UINT64_MAX - symbol->st_size)
        return false;
    int type = GELF_ST_TYPE(symbol->st_info);
    if (type != STT_NOTYPE)
        return type == STT_FUNC || type == STT_GNU_IFUNC;
    // Hand-written assembly often has a size but no type.
    GElf_Shdr section;
    return elf_file_section_at(file, symbol->st_shndx, &section) &&
           (section.sh_flags & SHF_EXECINSTR);
}

static void add_table(struct function_index *index, const struct elf_file *file, uint32_t type) {
    struct elf_symbol_table table;
    if (!elf_file_find_symbol_table(file, type, &table))
        return;
    uint64_t thumb_bit = file->machine == EM_ARM;
    struct elf_records records;
    elf_records_start(&records, file, &table.symbols);
    for (GElf_Sym symbol; elf_records_next_symbol(&records, &symbol);) {
        if (!is_function(file, &symbol))
            continue;
        struct indexed_function function = {
            .start = symbol.st_value & ~thumb_bit,
            .size = (uint32_t)symbol.st_size,
            .name = symbol.st_name,
            .source = (uint16_t)index->sources.count,
            .visibility = GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? LOCAL : EXPORTED,
            .is_weak = GELF_ST_BIND(symbol.st_info) == STB_WEAK,
        };
        vector_push(&index->functions, function);
    }
    vector_push(&index->sources, (struct function_source){file, table.names});
    index->is_sorted = false;
}

void function_index_add_file(struct function_index *index, const struct elf_file *file) {
    add_table(index, file, SHT_SYMTAB);
    add_table(index, file, SHT_DYNSYM);
}

// Inner functions come after outer ones, and the preferred aliases last.
static int compare_functions(const void *left_function, const void *right_function) {
    const struct indexed_function *left = left_function, *right = right_function;
    if (left->start != right->start)
        return COMPARE(left->start, right->start);
    if (left->size != right->size)
        return COMPARE(right->size, left->size);
    if (left->visibility != right->visibility)
        return COMPARE(left->visibility, right->visibility);
    if (left->is_weak != right->is_weak)
        return COMPARE(right->is_weak, left->is_weak);
    return left->source != right->source ? COMPARE(left->source, right->source)
                                         : COMPARE(right->name, left->name);
}

// Functions are spread evenly, so dealing them out by address leaves little to compare.
static void sort_by_buckets(struct function_index *index) {
    uint64_t lowest = UINT64_MAX, highest = 0;
    vector_each (function, &index->functions) {
        lowest = function->start < lowest ? function->start : lowest;
        highest = function->start > highest ? function->start : highest;
    }
    size_t count = index->functions.count, buckets = count + 2;
    unsigned shift = 0;
    while ((highest - lowest) >> shift >= buckets)
        shift++;
    SCOPED_FREE uint32_t *next = xcalloc(buckets + 1, sizeof *next);
    vector_each (function, &index->functions)
        next[((function->start - lowest) >> shift) + 1]++;
    for (size_t bucket = 1; bucket < buckets; bucket++)
        next[bucket] += next[bucket - 1];
    struct indexed_function *dealt = xcalloc(count, sizeof *dealt);
    vector_each (function, &index->functions)
        dealt[next[(function->start - lowest) >> shift]++] = *function;
    for (size_t bucket = 0, first = 0; bucket < buckets; first = next[bucket++])
        if (next[bucket] - first > 1)
            qsort(dealt + first, next[bucket] - first, sizeof *dealt, compare_functions);
    free(index->functions.items);
    index->functions.items = dealt;
    index->functions.capacity = count;
}

static void sort(struct function_index *index) {
    sort_by_buckets(index);
    struct indexed_function *functions = index->functions.items;
    for (uint32_t at = 0; at < index->functions.count; at++) {
        uint32_t outer = at;
        while (outer && end_of(&functions[outer - 1]) <= end_of(&functions[at]))
            outer = functions[outer - 1].outer;
        functions[at].outer = outer;
    }
    index->is_sorted = true;
}

// Of the most visible aliases, takes the one with the fewest leading underscores. Being weak only
// breaks ties, because a C library's public names are often weak aliases of its private ones.
static bool read_best_name(const struct function_index *index, size_t last, struct buffer *name) {
    const struct indexed_function *first_choice = &index->functions.items[last];
    SCOPED(buffer_free) struct buffer text = {0};
    size_t fewest = SIZE_MAX;
    for (size_t back = 0; back <= last && back < MOST_ALIASES && fewest; back++) {
        const struct indexed_function *alias = first_choice - back;
        if (alias->start != first_choice->start || alias->size != first_choice->size ||
            alias->visibility != first_choice->visibility)
            break;
        const struct function_source *source = &index->sources.items[alias->source];
        if (!elf_file_read_string(source->file, &source->names, alias->name, &text) ||
            !elf_file_is_unchanged(source->file))
            continue;
        size_t underscores = strspn(buffer_text(&text), "_");
        size_t without_version = strcspn(text.bytes, "@");
        if (without_version && underscores < fewest) {
            fewest = underscores;
            name->size = 0;
            buffer_append(name, text.bytes, without_version);
        }
    }
    return fewest != SIZE_MAX;
}

bool function_index_find(struct function_index *index, uint64_t address,
                         struct function_range *range, struct buffer *name) {
    if (!index->is_sorted)
        sort(index);
    const struct indexed_function *functions = index->functions.items;
    size_t after = COUNT_UP_TO(functions, index->functions.count, start, address);
    if (!after)
        return false;
    range->start = functions[after - 1].start;
    range->end = after < index->functions.count ? functions[after].start : UINT64_MAX;
    for (size_t position = after; position; position = functions[position - 1].outer) {
        uint64_t end = end_of(&functions[position - 1]);
        if (address < end) {
            range->end = end < range->end ? end : range->end;
            return !name || read_best_name(index, position - 1, name);
        }
        range->start = end;
    }
    return false;
}

void function_index_free(struct function_index *index) {
    vector_free(&index->functions);
    vector_free(&index->sources);
}

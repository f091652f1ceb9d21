// Each process has its symbols in a few sorted runs, each more than twice as long as the next. A
// lookup sorts what was added since the last one into a new run, taking in the runs that are not
// much longer, so adding and looking up can alternate cheaply. Over each run stands a binary tree
// of bounds in address and time, which lets a search pass over all that cannot change its answer.
#include "symbols/table.h"

#include "base/compare.h"
#include "base/id_map.h"
#include "base/interner.h"
#include "base/memory.h"
#include "symbols/inlining.h"

#define LEAF_SIZE 16

struct bounds {
    uint64_t highest_end, earliest_since, latest_until;
    uint32_t newest; // the symbol that settles last
    // Copied from an inner node's middle symbol, so that a search reads rows only in the leaf.
    uint64_t middle_start, middle_settled;
};

// What many symbols have in common, and is stored once.
struct origin {
    const char *module, *tier, *file, *includes, *callers, *loaded_from;
    const struct inlining *inlining;
    uint32_t pid;
    enum symbol_kind kind;
};

// A symbol in half the memory of `struct symbol`, because there may be millions.
struct row {
    uint64_t start, end, since, settled, until;
    const char *name;
    uint32_t line, origin;
};

struct run {
    size_t first, count; // within `order`
    struct bounds *tree; // the children of node n are 2n and 2n + 1
};

// The symbols that one query can see.
struct shelf {
    VECTOR(uint32_t) order; // of rows
    VECTOR(struct run) runs;
    size_t indexed;
    bool has_jit_code;
};

enum hit {
    WAS_HIT = 1,
    WAS_DOUBTED = 2
};

struct symbol_table {
    VECTOR(struct row) rows;
    VECTOR(uint8_t) hits; // enum hit
    struct shared_interner *texts;
    struct item_interner origins;
    struct arena inlinings;
    struct id_map shelves;
    struct symbol found, rival; // of the last search
};

struct search {
    const struct row *rows;
    struct symbol_query query;
    const struct row *settled;
    const struct row *arriving, *other_arriving; // the first two to settle, by distinct names
    uint64_t valid_until;
    uint64_t start, end; // around the address, with no edge of a symbol that matters in between
};

// Symbols lie in one array in the order added, so their addresses break ties.
static bool is_newer(const struct row *row, const struct row *other) {
    return row->settled != other->settled ? row->settled > other->settled : row > other;
}

static bool holds_sooner(const struct row *row, const struct row *other) {
    return row->settled != other->settled ? row->settled < other->settled : row > other;
}

struct symbol_table *symbol_table_new(void) {
    struct symbol_table *table = xcalloc(1, sizeof *table);
    table->texts = interner_share(NULL);
    return table;
}

void symbol_table_free(struct symbol_table *table) {
    if (!table)
        return;
    id_map_each (slot, &table->shelves) {
        struct shelf *shelf = slot->pointer;
        vector_each (run, &shelf->runs)
            free(run->tree);
        vector_free(&shelf->runs);
        vector_free(&shelf->order);
        free(shelf);
    }
    id_map_free(&table->shelves);
    interner_release(table->texts);
    arena_free(&table->inlinings);
    item_interner_free(&table->origins);
    vector_free(&table->rows);
    vector_free(&table->hits);
    free(table);
}

static const char *keep(struct symbol_table *table, const char *text) {
    return text && *text ? interner_keep(&table->texts->interner, text) : "";
}

static void *keep_bytes(struct symbol_table *table, const void *bytes, size_t size) {
    return memcpy(arena_allocate(&table->inlinings, size), bytes, size);
}

static const struct inlining *keep_inlining(struct symbol_table *table,
                                            const struct inlining *inlining) {
    if (!inlining)
        return NULL;
    struct inlined_call *calls =
        keep_bytes(table, inlining->calls, inlining->call_count * sizeof *calls);
    for (uint32_t at = 0; at < inlining->call_count; at++)
        calls[at].name = keep(table, calls[at].name);
    struct inlining copy = *inlining;
    copy.calls = calls;
    copy.ranges = keep_bytes(table, copy.ranges, copy.range_count * sizeof *copy.ranges);
    return keep_bytes(table, &copy, sizeof copy);
}

// The bounds of unnamed ELF code may take in named code, such as PLT entries, so they are kept
// apart.
enum shelf_kind {
    OUTSIDE_ELF,
    ELF_NAMED,
    ELF_UNNAMED,
    FREEINGS
};

static enum shelf_kind shelf_kind_of(const struct symbol *symbol) {
    if (symbol_is_in_elf(symbol))
        return ELF_NAMED;
    if (symbol->kind == SYMBOL_UNKNOWN && symbol->name &&
        strcmp(symbol->name, SYMBOL_CODE_FREED) == 0)
        return FREEINGS;
    return symbol->kind == SYMBOL_UNKNOWN && symbol->module && *symbol->module ? ELF_UNNAMED
                                                                               : OUTSIDE_ELF;
}

void symbol_table_add(struct symbol_table *table, const struct symbol *symbol) {
    enum shelf_kind shelf_kind = shelf_kind_of(symbol);
    uint64_t key = id_pair(symbol->pid, shelf_kind);
    struct shelf *shelf = id_map_get_pointer(&table->shelves, key);
    if (!shelf) {
        shelf = xcalloc(1, sizeof *shelf);
        id_map_set_pointer(&table->shelves, key, shelf);
    }
    shelf->has_jit_code |= symbol->kind == SYMBOL_JIT;
    vector_push(&shelf->order, (uint32_t)table->rows.count);

    struct origin origin = {
        .module = keep(table, symbol->module),
        .tier = keep(table, symbol->tier),
        .file = keep(table, symbol->file),
        .includes = keep(table, symbol->includes),
        .callers = keep(table, symbol->callers),
        .loaded_from = keep(table, symbol->loaded_from),
        .inlining = keep_inlining(table, symbol->inlining),
        .pid = symbol->pid,
        .kind = symbol->kind,
    };
    struct row row = {
        .start = symbol->start,
        .end = symbol->end,
        .since = lesser(symbol->since, symbol->settled),
        .settled = symbol->settled,
        .until = symbol->until,
        .name = keep(table, symbol->name),
        .origin = item_interner_add(&table->origins, &origin, sizeof origin),
        .line = symbol->line,
    };
    vector_push(&table->rows, row);
    vector_push(&table->hits, shelf_kind == FREEINGS ? WAS_HIT : 0);
}

struct shared_interner *symbol_table_texts(const struct symbol_table *table) {
    return table->texts;
}

size_t symbol_table_count(const struct symbol_table *table) {
    return table->rows.count;
}

bool symbol_table_has_jit_code(const struct symbol_table *table, uint32_t pid) {
    const struct shelf *shelf = id_map_get_pointer(&table->shelves, id_pair(pid, OUTSIDE_ELF));
    return shelf && shelf->has_jit_code;
}

static void add_from_sink(void *table, const struct symbol *symbol) {
    symbol_table_add(table, symbol);
}

struct symbol_sink symbol_table_sink(struct symbol_table *table) {
    return (struct symbol_sink){add_from_sink, table};
}

static int compare_places(const void *left_id, const void *right_id, void *rows) {
    const struct row *left = (struct row *)rows + *(const uint32_t *)left_id;
    const struct row *right = (struct row *)rows + *(const uint32_t *)right_id;
    if (left->start != right->start)
        return COMPARE(left->start, right->start);
    return is_newer(left, right) ? 1 : -1;
}

static struct bounds bounds_of(const struct row *rows, uint32_t id) {
    return (struct bounds){rows[id].end, rows[id].since, rows[id].until, id, 0, 0};
}

static struct bounds join(const struct row *rows, struct bounds left, struct bounds right) {
    return (struct bounds){
        .highest_end = greater(left.highest_end, right.highest_end),
        .earliest_since = lesser(left.earliest_since, right.earliest_since),
        .latest_until = greater(left.latest_until, right.latest_until),
        .newest = is_newer(&rows[left.newest], &rows[right.newest]) ? left.newest : right.newest,
    };
}

static struct bounds build_tree(const struct row *rows, struct bounds *tree, size_t node,
                                const uint32_t *places, size_t count) {
    if (count > LEAF_SIZE) {
        size_t half = count / 2;
        tree[node] = join(rows, build_tree(rows, tree, 2 * node, places, half),
                          build_tree(rows, tree, 2 * node + 1, places + half, count - half));
        tree[node].middle_start = rows[places[half]].start;
        tree[node].middle_settled = rows[places[half]].settled;
        return tree[node];
    }
    tree[node] = bounds_of(rows, places[0]);
    for (size_t at = 1; at < count; at++)
        tree[node] = join(rows, tree[node], bounds_of(rows, places[at]));
    return tree[node];
}

static void index_new_symbols(struct row *rows, struct shelf *shelf) {
    struct run run = {.first = shelf->indexed, .count = shelf->order.count - shelf->indexed};
    if (!run.count)
        return;
    while (shelf->runs.count && shelf->runs.items[shelf->runs.count - 1].count <= 2 * run.count) {
        struct run *last = &shelf->runs.items[--shelf->runs.count];
        run.first = last->first;
        run.count += last->count;
        free(last->tree);
    }
    uint32_t *places = shelf->order.items + run.first;
    qsort_r(places, run.count, sizeof *places, compare_places, rows);
    size_t leaves = 1;
    while (leaves * LEAF_SIZE < run.count)
        leaves *= 2;
    run.tree = xcalloc(2 * leaves, sizeof *run.tree);
    build_tree(rows, run.tree, 1, places, run.count);
    vector_push(&shelf->runs, run);
    shelf->indexed = shelf->order.count;
}

static void consider_arriving(struct search *search, const struct row *row) {
    search->valid_until = lesser(search->valid_until, lesser(row->settled, row->until));
    if (!search->arriving || holds_sooner(row, search->arriving)) {
        if (search->arriving && search->arriving->name != row->name)
            search->other_arriving = search->arriving;
        search->arriving = row;
    } else if (row->name != search->arriving->name &&
               (!search->other_arriving || holds_sooner(row, search->other_arriving))) {
        search->other_arriving = row;
    }
}

static void consider(struct search *search, const struct row *row) {
    const struct symbol_query *query = &search->query;
    if (row->until <= query->time || row->settled < query->not_before)
        return;
    if (row->since > query->time)
        search->valid_until = lesser(search->valid_until, row->since);
    else if (row->settled > query->time)
        consider_arriving(search, row);
    else if (!search->settled || is_newer(row, search->settled))
        search->settled = row;
}

// Returns whether `edge` is above the query's address, and narrows the search's range to it.
static bool is_above(struct search *search, uint64_t edge) {
    if (edge > search->query.address)
        search->end = lesser(search->end, edge);
    else
        search->start = greater(search->start, edge);
    return edge > search->query.address;
}

static bool can_matter(struct search *search, const struct bounds *bounds) {
    const struct row *newest = &search->rows[bounds->newest];
    return is_above(search, bounds->highest_end) && bounds->latest_until > search->query.time &&
           bounds->earliest_since < search->valid_until &&
           (!search->query.not_before || newest->settled >= search->query.not_before) &&
           (!search->settled || is_newer(newest, search->settled));
}

static void search_tree(struct search *search, const struct bounds *tree, size_t node,
                        const uint32_t *places, size_t count) {
    // Mostly only one half of a node has the address.
    while (count > LEAF_SIZE) {
        size_t half = count / 2;
        if (is_above(search, tree[node].middle_start)) {
            node = 2 * node;
            count = half;
        } else if (!is_above(search, tree[2 * node].highest_end)) {
            node = 2 * node + 1;
            places += half;
            count -= half;
        } else {
            break;
        }
    }
    if (!can_matter(search, &tree[node]))
        return;
    if (count <= LEAF_SIZE) {
        for (size_t at = 0; at < count && !is_above(search, search->rows[places[at]].start); at++)
            if (is_above(search, search->rows[places[at]].end))
                consider(search, &search->rows[places[at]]);
        return;
    }
    // Starting on the side nearer to the query's time rules out most of the other side.
    size_t half = count / 2;
    bool left_first = tree[node].middle_settled > search->query.time;
    if (left_first)
        search_tree(search, tree, 2 * node, places, half);
    search_tree(search, tree, 2 * node + 1, places + half, count - half);
    if (!left_first)
        search_tree(search, tree, 2 * node, places, half);
}

static void search_shelf(struct search *search, struct symbol_table *table, enum shelf_kind kind) {
    struct shelf *shelf = id_map_get_pointer(&table->shelves, id_pair(search->query.pid, kind));
    if (!shelf)
        return;
    index_new_symbols(table->rows.items, shelf);
    vector_each (run, &shelf->runs)
        search_tree(search, run->tree, 1, shelf->order.items + run->first, run->count);
}

static void mark(struct symbol_table *table, const struct row *row, unsigned hits) {
    if (row)
        table->hits.items[row - table->rows.items] |= (uint8_t)hits;
}

static const struct origin *origin_of(const struct symbol_table *table, const struct row *row) {
    return (const struct origin *)table->origins.entries.items + row->origin;
}

static bool was_only_looked_at(const struct symbol_table *table, const struct row *row) {
    return row && origin_of(table, row)->kind == SYMBOL_JIT && row->since < row->settled;
}

// Whether code with no timestamp may have been replaced at the query's time. That is so if any code
// was freed between that time and when the code was seen, unless the same code was seen both before
// and after.
static bool is_in_doubt(struct symbol_table *table, struct search *search) {
    const struct row *before = search->settled, *after = search->arriving;
    if (!was_only_looked_at(table, before ? before : after))
        return false;
    struct search freeings = {
        .rows = search->rows, .query = search->query, .valid_until = SYMBOL_FOREVER};
    search_shelf(&freeings, table, FREEINGS);
    search->valid_until = lesser(search->valid_until, freeings.valid_until);
    if (freeings.valid_until == SYMBOL_FOREVER && !freeings.settled)
        return false;

    mark(table, before, WAS_HIT);
    mark(table, after, WAS_HIT);
    if (before && after && before->name == after->name && before->start == after->start)
        return false;
    if (freeings.arriving)
        return true;
    if (before && (!freeings.settled || freeings.settled->settled < before->settled)) {
        if (after && origin_of(table, after)->kind == SYMBOL_JIT &&
            freeings.valid_until < after->settled)
            search->arriving = search->other_arriving = NULL; // it came after that freeing
        return false;
    }
    if (!after)
        return freeings.settled != NULL;
    if (freeings.valid_until < after->settled)
        return true;
    search->settled = NULL; // it is gone, and nothing else can have come before its successor
    return false;
}

static struct symbol symbol_of(const struct symbol_table *table, const struct row *row) {
    const struct origin *origin = origin_of(table, row);
    return (struct symbol){.start = row->start,
                           .end = row->end,
                           .since = row->since,
                           .settled = row->settled,
                           .until = row->until,
                           .name = row->name,
                           .module = origin->module,
                           .tier = origin->tier,
                           .file = origin->file,
                           .inlining = origin->inlining,
                           .includes = origin->includes,
                           .callers = origin->callers,
                           .loaded_from = origin->loaded_from,
                           .line = row->line,
                           .pid = origin->pid,
                           .kind = origin->kind};
}

struct symbol_match symbol_table_find(struct symbol_table *table,
                                      const struct symbol_query *query) {
    static const struct symbol freeing = {.kind = SYMBOL_UNKNOWN, .name = SYMBOL_CODE_FREED};
    struct search search = {.rows = table->rows.items,
                            .query = *query,
                            .valid_until = SYMBOL_FOREVER,
                            .end = UINT64_MAX};
    search.query.time = lesser(query->time, SYMBOL_FOREVER - 1);
    search_shelf(&search, table, query->in_elf ? ELF_NAMED : OUTSIDE_ELF);
    if (query->in_elf && !search.settled && !search.arriving)
        search_shelf(&search, table, ELF_UNNAMED);

    bool has_doubt = is_in_doubt(table, &search);
    const struct row *found = search.arriving, *rival = search.other_arriving;
    const struct row *settled = search.settled;
    if (settled) {
        mark(table, settled, WAS_HIT);
        search.valid_until = lesser(search.valid_until, settled->until);
    }
    if (settled && (origin_of(table, settled)->kind != SYMBOL_UNKNOWN || *settled->name)) {
        if (found && found->name != settled->name)
            rival = found;
        found = settled;
    }
    struct symbol_match match = {.rival = has_doubt ? &freeing : NULL,
                                 .valid_until = search.valid_until,
                                 .start = search.start,
                                 .end = search.end};
    if (rival) {
        mark(table, rival, WAS_HIT);
        table->rival = symbol_of(table, rival);
        match.rival = &table->rival;
    }
    if (found) {
        mark(table, found, match.rival ? WAS_HIT | WAS_DOUBTED : WAS_HIT);
        table->found = symbol_of(table, found);
        match.symbol = &table->found;
        match.number = (size_t)(found - table->rows.items);
    }
    return match;
}

static void each_marked(const struct symbol_table *table, enum hit hit, struct symbol_sink sink) {
    vector_each (row, &table->rows) {
        if (table->hits.items[row - table->rows.items] & hit) {
            struct symbol symbol = symbol_of(table, row);
            sink.add(sink.context, &symbol);
        }
    }
}

struct listed_row {
    const char *last_name; // of its process's rows, in the alphabet
    uint32_t pid, id;
};

static int compare_listed(const void *untyped_left, const void *untyped_right) {
    const struct listed_row *left = untyped_left, *right = untyped_right;
    if (left->pid == right->pid)
        return COMPARE(left->id, right->id);
    int order = strcmp(left->last_name, right->last_name);
    return order ? order : COMPARE(left->pid, right->pid);
}

// Only the order within a process has a meaning. Processes that share a name tend to run the same
// program, and side by side they zip a fifth smaller.
void symbol_table_each_hit(const struct symbol_table *table, struct symbol_sink sink) {
    VECTOR(struct listed_row) listed = {0};
    SCOPED(id_map_free) struct id_map last_names = {0};
    for (uint32_t id = 0; id < table->rows.count; id++) {
        if (!(table->hits.items[id] & WAS_HIT))
            continue;
        const struct row *row = &table->rows.items[id];
        uint32_t pid = origin_of(table, row)->pid;
        const char *name = row->name, *last = id_map_get_pointer(&last_names, pid);
        if (!last || strcmp(name, last) > 0)
            id_map_set_pointer(&last_names, pid, (void *)name);
        vector_push(&listed, (struct listed_row){.pid = pid, .id = id});
    }
    vector_each (each, &listed)
        each->last_name = id_map_get_pointer(&last_names, each->pid);
    vector_sort(&listed, compare_listed);
    vector_each (each, &listed) {
        struct symbol symbol = symbol_of(table, &table->rows.items[each->id]);
        sink.add(sink.context, &symbol);
    }
    vector_free(&listed);
}

void symbol_table_each_doubted(const struct symbol_table *table, struct symbol_sink sink) {
    each_marked(table, WAS_DOUBTED, sink);
}

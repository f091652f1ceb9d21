// Each process has its symbols in a few sorted runs, each more than twice as long as the next. A
// lookup sorts what was added since the last one into a new run, taking in the runs that are not
// much longer, so adding and looking up can alternate cheaply. Over each run stands a binary tree
// of bounds in address and time, which lets a search pass over all that cannot change its answer.
#include "symbols/table.h"

#include "base/id_map.h"
#include "base/interner.h"
#include "base/memory.h"
#include "symbols/inlining.h"

#define LEAF_SIZE 16

struct bounds {
    uint64_t highest_end, earliest_since, latest_until;
    uint32_t newest; // the symbol that settles last
    // Of an inner node's middle symbol, copied so that a descent reads no symbol but in its leaf.
    uint64_t middle_start, middle_settled;
};

// A symbol's range is copied, so that a search reads only symbols that cover its address.
struct place {
    uint64_t start, end;
    uint32_t id;
};

struct run {
    size_t first, count; // within `order`
    struct bounds *tree; // the children of node n are 2n and 2n + 1
};

// The symbols that one query can see.
struct shelf {
    VECTOR(struct place) order;
    VECTOR(struct run) runs;
    size_t indexed;
    bool has_jit_code;
};

enum hit {
    WAS_HIT = 1,
    WAS_DOUBTED = 2
};

struct symbol_table {
    VECTOR(struct symbol) symbols;
    VECTOR(uint8_t) hits; // enum hit
    struct shared_interner *texts;
    struct arena inlinings;
    struct id_map shelves;
};

struct search {
    const struct symbol *symbols;
    struct symbol_query query;
    const struct symbol *settled;
    const struct symbol *arriving, *other_arriving; // the first two to settle, by distinct names
    uint64_t valid_until;
    uint64_t start, end; // around the address, with no edge of a symbol that matters in between
};

static uint64_t lesser(uint64_t left, uint64_t right) {
    return left < right ? left : right;
}

static uint64_t greater(uint64_t left, uint64_t right) {
    return left > right ? left : right;
}

// Symbols lie in one array in the order added, so their addresses break ties.
static bool is_newer(const struct symbol *symbol, const struct symbol *other) {
    return symbol->settled != other->settled ? symbol->settled > other->settled : symbol > other;
}

static bool holds_sooner(const struct symbol *symbol, const struct symbol *other) {
    return symbol->settled != other->settled ? symbol->settled < other->settled : symbol > other;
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
    vector_free(&table->symbols);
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
    if (symbol->kind == SYMBOL_NATIVE)
        return ELF_NAMED;
    if (symbol->kind == SYMBOL_UNKNOWN && strcmp(symbol->name, SYMBOL_CODE_FREED) == 0)
        return FREEINGS;
    return symbol->kind == SYMBOL_UNKNOWN && *symbol->module ? ELF_UNNAMED : OUTSIDE_ELF;
}

void symbol_table_add(struct symbol_table *table, const struct symbol *symbol) {
    struct symbol copy = *symbol;
    copy.since = lesser(copy.since, copy.settled);
    copy.name = keep(table, copy.name);
    copy.module = keep(table, copy.module);
    copy.tier = keep(table, copy.tier);
    copy.file = keep(table, copy.file);
    copy.callers = keep(table, copy.callers);
    copy.includes = keep(table, copy.includes);
    copy.inlining = keep_inlining(table, copy.inlining);

    uint64_t key = id_pair(copy.pid, shelf_kind_of(&copy));
    struct shelf *shelf = id_map_get_pointer(&table->shelves, key);
    if (!shelf) {
        shelf = xcalloc(1, sizeof *shelf);
        id_map_set_pointer(&table->shelves, key, shelf);
    }
    shelf->has_jit_code |= copy.kind == SYMBOL_JIT;
    vector_push(&shelf->order,
                (struct place){copy.start, copy.end, (uint32_t)table->symbols.count});
    vector_push(&table->symbols, copy);
    vector_push(&table->hits, shelf_kind_of(&copy) == FREEINGS ? WAS_HIT : 0);
}

struct shared_interner *symbol_table_texts(const struct symbol_table *table) {
    return table->texts;
}

size_t symbol_table_count(const struct symbol_table *table) {
    return table->symbols.count;
}

size_t symbol_table_number(const struct symbol_table *table, const struct symbol *symbol) {
    return (size_t)(symbol - table->symbols.items);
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

static int compare_places(const void *untyped_left, const void *untyped_right, void *context) {
    const struct place *left = untyped_left, *right = untyped_right;
    if (left->start != right->start)
        return COMPARE(left->start, right->start);
    const struct symbol *symbols = context;
    return is_newer(&symbols[left->id], &symbols[right->id]) ? 1 : -1;
}

static struct bounds bounds_of(const struct symbol *symbols, uint32_t id) {
    return (struct bounds){symbols[id].end, symbols[id].since, symbols[id].until, id, 0, 0};
}

static struct bounds join(const struct symbol *symbols, struct bounds left, struct bounds right) {
    return (struct bounds){
        .highest_end = greater(left.highest_end, right.highest_end),
        .earliest_since = lesser(left.earliest_since, right.earliest_since),
        .latest_until = greater(left.latest_until, right.latest_until),
        .newest =
            is_newer(&symbols[left.newest], &symbols[right.newest]) ? left.newest : right.newest,
    };
}

static struct bounds build_tree(const struct symbol *symbols, struct bounds *tree, size_t node,
                                const struct place *places, size_t count) {
    if (count > LEAF_SIZE) {
        size_t half = count / 2;
        tree[node] = join(symbols, build_tree(symbols, tree, 2 * node, places, half),
                          build_tree(symbols, tree, 2 * node + 1, places + half, count - half));
        tree[node].middle_start = places[half].start;
        tree[node].middle_settled = symbols[places[half].id].settled;
        return tree[node];
    }
    tree[node] = bounds_of(symbols, places[0].id);
    for (size_t at = 1; at < count; at++)
        tree[node] = join(symbols, tree[node], bounds_of(symbols, places[at].id));
    return tree[node];
}

static void index_new_symbols(struct symbol *symbols, struct shelf *shelf) {
    struct run run = {.first = shelf->indexed, .count = shelf->order.count - shelf->indexed};
    if (!run.count)
        return;
    while (shelf->runs.count && shelf->runs.items[shelf->runs.count - 1].count <= 2 * run.count) {
        struct run *last = &shelf->runs.items[--shelf->runs.count];
        run.first = last->first;
        run.count += last->count;
        free(last->tree);
    }
    struct place *places = shelf->order.items + run.first;
    qsort_r(places, run.count, sizeof *places, compare_places, symbols);
    size_t leaves = 1;
    while (leaves * LEAF_SIZE < run.count)
        leaves *= 2;
    run.tree = xcalloc(2 * leaves, sizeof *run.tree);
    build_tree(symbols, run.tree, 1, places, run.count);
    vector_push(&shelf->runs, run);
    shelf->indexed = shelf->order.count;
}

static void consider_arriving(struct search *search, const struct symbol *symbol) {
    search->valid_until = lesser(search->valid_until, lesser(symbol->settled, symbol->until));
    if (!search->arriving || holds_sooner(symbol, search->arriving)) {
        if (search->arriving && search->arriving->name != symbol->name)
            search->other_arriving = search->arriving;
        search->arriving = symbol;
    } else if (symbol->name != search->arriving->name &&
               (!search->other_arriving || holds_sooner(symbol, search->other_arriving))) {
        search->other_arriving = symbol;
    }
}

static void consider(struct search *search, const struct symbol *symbol) {
    const struct symbol_query *query = &search->query;
    if (symbol->until <= query->time || symbol->settled < query->not_before)
        return;
    if (symbol->since > query->time)
        search->valid_until = lesser(search->valid_until, symbol->since);
    else if (symbol->settled > query->time)
        consider_arriving(search, symbol);
    else if (!search->settled || is_newer(symbol, search->settled))
        search->settled = symbol;
}

// Whether `edge` lies beyond the query's address.
static bool is_above(struct search *search, uint64_t edge) {
    if (edge > search->query.address)
        search->end = lesser(search->end, edge);
    else
        search->start = greater(search->start, edge);
    return edge > search->query.address;
}

static bool can_matter(struct search *search, const struct bounds *bounds) {
    const struct symbol *newest = &search->symbols[bounds->newest];
    return is_above(search, bounds->highest_end) && bounds->latest_until > search->query.time &&
           bounds->earliest_since < search->valid_until &&
           (!search->query.not_before || newest->settled >= search->query.not_before) &&
           (!search->settled || is_newer(newest, search->settled));
}

static void search_tree(struct search *search, const struct bounds *tree, size_t node,
                        const struct place *places, size_t count) {
    if (!can_matter(search, &tree[node]))
        return;
    if (count <= LEAF_SIZE) {
        for (size_t at = 0; at < count && !is_above(search, places[at].start); at++)
            if (is_above(search, places[at].end))
                consider(search, &search->symbols[places[at].id]);
        return;
    }
    // Starting on the side nearer to the query's time rules out most of the other side.
    size_t half = count / 2;
    bool left_first = tree[node].middle_settled > search->query.time;
    if (left_first)
        search_tree(search, tree, 2 * node, places, half);
    if (!is_above(search, tree[node].middle_start))
        search_tree(search, tree, 2 * node + 1, places + half, count - half);
    if (!left_first)
        search_tree(search, tree, 2 * node, places, half);
}

static void search_shelf(struct search *search, struct symbol_table *table, enum shelf_kind kind) {
    struct shelf *shelf = id_map_get_pointer(&table->shelves, id_pair(search->query.pid, kind));
    if (!shelf)
        return;
    index_new_symbols(table->symbols.items, shelf);
    vector_each (run, &shelf->runs)
        search_tree(search, run->tree, 1, shelf->order.items + run->first, run->count);
}

static void mark(struct symbol_table *table, const struct symbol *symbol, enum hit hit) {
    if (symbol)
        table->hits.items[symbol - table->symbols.items] |= (uint8_t)hit;
}

static bool was_only_looked_at(const struct symbol *symbol) {
    return symbol && symbol->kind == SYMBOL_JIT && symbol->since < symbol->settled;
}

// Code that was seen before or after the query's time may not have been there then, if any code was
// freed in between. Returns that freeing, unless the same code was seen on both sides.
static const struct symbol *find_doubt(struct symbol_table *table, struct search *search) {
    static const struct symbol to_come = {.kind = SYMBOL_UNKNOWN, .name = SYMBOL_CODE_FREED};
    const struct symbol *before = search->settled, *after = search->arriving;
    if (!was_only_looked_at(before ? before : after))
        return NULL;
    struct search freeings = {
        .symbols = search->symbols, .query = search->query, .valid_until = SYMBOL_FOREVER};
    search_shelf(&freeings, table, FREEINGS);
    search->valid_until = lesser(search->valid_until, freeings.valid_until);
    if (freeings.valid_until == SYMBOL_FOREVER && !freeings.settled)
        return NULL;

    mark(table, before, WAS_HIT);
    mark(table, after, WAS_HIT);
    if (before && after && before->name == after->name && before->start == after->start)
        return NULL;
    if (freeings.arriving)
        return freeings.arriving;
    if (before && (!freeings.settled || freeings.settled->settled < before->settled)) {
        if (after && after->kind == SYMBOL_JIT && freeings.valid_until < after->settled)
            search->arriving = search->other_arriving = NULL; // it waited for that freeing
        return NULL;
    }
    if (!after)
        return freeings.settled;
    if (freeings.valid_until < after->settled)
        return &to_come;
    search->settled = NULL; // it is gone, and nothing else can have come before its successor
    return NULL;
}

struct symbol_match symbol_table_find(struct symbol_table *table,
                                      const struct symbol_query *query) {
    struct search search = {.symbols = table->symbols.items,
                            .query = *query,
                            .valid_until = SYMBOL_FOREVER,
                            .end = UINT64_MAX};
    search.query.time = lesser(query->time, SYMBOL_FOREVER - 1);
    search_shelf(&search, table, query->in_elf ? ELF_NAMED : OUTSIDE_ELF);
    if (query->in_elf && !search.settled && !search.arriving)
        search_shelf(&search, table, ELF_UNNAMED);

    const struct symbol *doubt = find_doubt(table, &search);
    struct symbol_match match = {search.arriving, search.other_arriving, search.valid_until,
                                 search.start, search.end};
    if (search.settled && search.settled->kind == SYMBOL_UNKNOWN && !*search.settled->name) {
        mark(table, search.settled, WAS_HIT);
        match.valid_until = lesser(match.valid_until, search.settled->until);
    } else if (search.settled) {
        if (search.arriving && search.arriving->name != search.settled->name)
            match.rival = search.arriving;
        match.symbol = search.settled;
        match.valid_until = lesser(match.valid_until, search.settled->until);
    }
    mark(table, match.symbol, WAS_HIT);
    mark(table, match.rival, WAS_HIT);
    if (!match.rival)
        match.rival = doubt;
    if (match.rival)
        mark(table, match.symbol, WAS_DOUBTED);
    return match;
}

static void each_marked(const struct symbol_table *table, enum hit hit, struct symbol_sink sink) {
    for (size_t id = 0; id < table->symbols.count; id++)
        if (table->hits.items[id] & hit)
            sink.add(sink.context, &table->symbols.items[id]);
}

void symbol_table_each_hit(const struct symbol_table *table, struct symbol_sink sink) {
    each_marked(table, WAS_HIT, sink);
}

void symbol_table_each_doubted(const struct symbol_table *table, struct symbol_sink sink) {
    each_marked(table, WAS_DOUBTED, sink);
}

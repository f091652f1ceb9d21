#include "runtime/dotnet/collectible.h"

#include "base/search.h"
#include "perf/tasks.h"
#include "runtime/labels.h"

enum {
    MOST_OCCUPANTS = 1 << 14,
};

// The runtime reserves the space for generated code within a 32-bit jump of its own code.
#define STUB_REACH (UINT64_C(1) << 31)

static void forget_all(struct clr_collectible *all) {
    vector_each (occupant, &all->occupants)
        id_map_free(&occupant->lines);
    vector_free(&all->occupants);
}

void clr_collectible_free(struct clr_collectible *all) {
    forget_all(all);
    clr_code_free(&all->code);
    interner_free(&all->labels);
}

void clr_collectible_begin_batch(struct clr_collectible *all, struct clr *clr) {
    all->batch++;
    if (all->occupants.count > MOST_OCCUPANTS)
        forget_all(all);
    clr_epoch_update(&all->epoch, clr);
    if (all->occupants.count || !all->finalizer.sleep)
        clr_finalizer_watch(&all->finalizer, clr->pid);
}

static const struct symbol *keep_label(struct clr_collectible *all, struct symbol label) {
    label.name = interner_keep(&all->labels, label.name);
    if (label.module)
        label.module = interner_keep(&all->labels, label.module);
    if (label.loaded_from)
        label.loaded_from = interner_keep(&all->labels, label.loaded_from);
    if (label.file)
        label.file = interner_keep(&all->labels, label.file);
    return symbol_keep_label(&all->labels, &label);
}

static size_t first_ending_after(const struct clr_collectible *all, uint64_t address) {
    return COUNT_UP_TO(all->occupants.items, all->occupants.count, end, address);
}

static struct clr_occupant *occupant_at(const struct clr_collectible *all, uint64_t pc) {
    size_t index = first_ending_after(all, pc);
    bool is_found = index < all->occupants.count && all->occupants.items[index].start <= pc;
    return is_found ? &all->occupants.items[index] : NULL;
}

// Removes the occupants that overlap a range. Returns the index at which a new one belongs.
static size_t evict(struct clr_collectible *all, uint64_t start, uint64_t end) {
    size_t index = first_ending_after(all, start);
    while (index < all->occupants.count && all->occupants.items[index].start < end) {
        struct clr_occupant *gone = &all->occupants.items[index];
        id_map_free(&gone->lines);
        memmove(gone, gone + 1, (--all->occupants.count - index) * sizeof *gone);
        all->has_seen_freeing = true;
    }
    return index;
}

// Walks point to labels, so they cannot be freed while the process is being read.
#define MOST_LABEL_BYTES ((size_t)64 << 20)

// Adds the code that `all->code` describes as an occupant, unless it already is one.
static struct clr_occupant *enter(struct clr_collectible *all, uint64_t pc) {
    const struct clr_code *code = &all->code;
    struct clr_occupant found = {.start = code->symbol.start,
                                 .end = code->symbol.end,
                                 .label = keep_label(all, code->symbol)};
    struct clr_occupant *known = occupant_at(all, pc);
    if (known && known->start == found.start && known->end == found.end &&
        known->label == found.label)
        return known;
    size_t index = evict(all, found.start, found.end);
    vector_push(&all->occupants, found);
    struct clr_occupant *place = &all->occupants.items[index];
    memmove(place + 1, place, (all->occupants.count - 1 - index) * sizeof *place);
    *place = found;
    return place;
}

// Memory far from the runtime may be that of another JIT.
static bool is_runtimes(const struct clr *clr, uint64_t pc, const struct code_region *region) {
    return strstr(region->path, CLR_CODE_FILE) ||
           (mapping_path_is_anonymous(region->path) &&
            pc - clr->layout.dac_table + STUB_REACH < 2 * STUB_REACH);
}

static struct clr_occupant *read_occupant(struct clr_collectible *all, struct clr *clr,
                                          const struct clr_section *section, uint64_t pc) {
    struct clr_occupant *occupant = NULL;
    if (clr_describe(clr, section, pc, &all->code)) {
        occupant = enter(all, pc);
        occupant->unchanged_since = UINT64_MAX;
        occupant->last_batch = all->batch;
        if (clr->wants_lines && !id_map_get(&occupant->lines, pc)) {
            clr_describe_line(clr, pc, &all->code);
            id_map_set_pointer(&occupant->lines, pc, (void *)keep_label(all, all->code.symbol));
        }
    } else {
        all->has_seen_freeing = true;
    }
    clr_epoch_update(&all->epoch, clr); // a collection may have come meanwhile
    return occupant;
}

static const struct symbol *label_in(const struct clr_occupant *occupant, uint64_t pc) {
    const struct symbol *with_line = id_map_get_pointer(&occupant->lines, pc);
    return with_line ? with_line : occupant->label;
}

// Whether this code was at its address when the sample was taken. Finding the same name before and
// after the sample is not enough: a program that keeps regenerating one method gets the same
// address for it, and for any other method in between.
static bool was_there_at(struct clr_collectible *all, const struct clr *clr,
                         struct clr_occupant *occupant, uint64_t time) {
    if (time < occupant->unchanged_since && time >= all->finalizer.asleep_since)
        occupant->unchanged_since = clr_finalizer_watch(&all->finalizer, clr->pid);
    return time >= occupant->unchanged_since;
}

const struct symbol *clr_collectible_label(struct clr_collectible *all, struct clr *clr,
                                           const struct walk *walk, uint64_t pc,
                                           const struct code_region *region) {
    uint64_t epoch = clr_epoch_of(&all->epoch, walk);
    struct clr_occupant *occupant = occupant_at(all, pc);
    bool lacks_line = occupant && clr->wants_lines && !id_map_get(&occupant->lines, pc);
    bool can_add_line = lacks_line && epoch == all->epoch.number;
    if (occupant && epoch && occupant->known_epoch == epoch && !can_add_line)
        return label_in(occupant, pc);

    if (!occupant || occupant->last_batch != all->batch || lacks_line) {
        struct clr_section section;
        if (!clr_find_section(clr, pc, &section))
            section = (struct clr_section){.kind = CLR_LOOSE_STUBS,
                                           .is_collectible = is_runtimes(clr, pc, region)};
        if (!section.is_collectible)
            return NULL;
        if (all->labels.arena.total > MOST_LABEL_BYTES)
            return &LABEL_AMBIGUOUS;
        occupant = read_occupant(all, clr, &section, pc);
    }
    bool is_certain = epoch && epoch == all->epoch.number;
    if (!occupant && (is_certain || clr_epoch_is_over(&all->epoch)))
        return &LABEL_UNKNOWN_CODE;
    if (!occupant)
        return &LABEL_AMBIGUOUS;
    if (is_certain || was_there_at(all, clr, occupant, walk->time))
        occupant->known_epoch = epoch;
    else if (occupant->label->kind != SYMBOL_STUB || all->has_seen_freeing)
        return &LABEL_AMBIGUOUS;
    return label_in(occupant, pc);
}

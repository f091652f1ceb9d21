#include "profile/totals.h"

#include "base/memory.h"
#include "profile/thread_state.h"
#include "symbols/inlining.h"

void profile_totals_add(struct profile_totals *totals, const struct profile *profile,
                        const struct profile_entry *entry) {
    const struct profile_frame *leaf =
        profile_leaf(profile, profile_without_state(profile, entry->stack));
    amount_add(&totals->all, entry);
    totals->weight_squares += entry->weight_squares;
    if (leaf->is_named)
        amount_add(&totals->named, entry);
    if (entry->rooted)
        amount_add(&totals->rooted, entry);
    if (leaf->kind == SYMBOL_KERNEL)
        amount_add(&totals->kernel, entry);
}

struct profile_totals profile_totals(const struct profile *profile) {
    struct profile_totals totals = {0};
    vector_each (entry, &profile->entries)
        profile_totals_add(&totals, profile, entry);
    return totals;
}

static int hottest_first(const void *untyped_left, const void *untyped_right) {
    const struct function_total *left = untyped_left, *right = untyped_right;
    if (left->self.weight != right->self.weight)
        return COMPARE(right->self.weight, left->self.weight);
    if (left->total.weight != right->total.weight)
        return COMPARE(right->total.weight, left->total.weight);
    return COMPARE(left->function, right->function);
}

static void choose_kinds(const struct activities *activities, function_totals *totals) {
    const struct profile *profile = activities->profile;
    size_t frame_count = profile->frames.entries.count;
    SCOPED_FREE uint64_t *frame_weights = xcalloc(frame_count, sizeof(uint64_t));
    SCOPED_FREE uint64_t *heaviest = xcalloc(totals->count, sizeof(uint64_t));
    vector_each (entry, &profile->entries)
        frame_weights[profile->tree.stacks.items[entry->stack].frame] += entry->weight;
    for (uint32_t id = 0; id < frame_count; id++) {
        const struct profile_frame *frame = profile_frame(profile, id);
        if (frame_weights[id] >= heaviest[frame->function]) {
            heaviest[frame->function] = frame_weights[id];
            totals->items[frame->function].kind = frame->kind;
            totals->items[frame->function].activity = activities->of_frame[id];
        }
    }
}

static void list_included(struct profile *profile, function_totals *totals) {
    SCOPED_FREE struct inlined_list *lists = xcalloc(totals->count, sizeof *lists);
    SCOPED_FREE size_t *rank_of = xcalloc(profile->functions.entries.count, sizeof(size_t));
    for (size_t index = 0; index < totals->count; index++)
        rank_of[totals->items[index].function] = index + 1;
    SCOPED_FREE bool *is_counted = xcalloc(profile->frames.entries.count, sizeof(bool));
    vector_each (entry, &profile->entries) {
        uint32_t id = profile->tree.stacks.items[entry->stack].frame;
        const struct profile_frame *leaf = profile_frame(profile, id);
        if (rank_of[leaf->function] && *leaf->includes && !is_counted[id])
            inlined_list_add_all(&lists[rank_of[leaf->function] - 1], leaf->includes);
        is_counted[id] = true;
    }
    for (size_t index = 0; index < totals->count; index++) {
        if (lists[index].names.entries.count)
            totals->items[index].includes =
                profile_keep_text(profile, inlined_list_finish(&lists[index]));
        inlined_list_free(&lists[index]);
    }
}

void profile_function_totals(struct profile *profile, size_t limit, function_totals *totals) {
    uint32_t count = (uint32_t)profile->functions.entries.count;
    totals->count = 0;
    vector_reserve(totals, count);
    for (uint32_t function = 0; function < count; function++)
        vector_push(totals, (struct function_total){.function = function});
    SCOPED(activities_free) struct activities activities = activities_of(profile);
    choose_kinds(&activities, totals);

    // A recursive function appears many times in one stack.
    SCOPED_FREE size_t *counted_for = xcalloc(count, sizeof(size_t));
    SCOPED_FREE unsigned *works_on = xcalloc(count, sizeof(unsigned)); // a bit for each activity
    for (size_t number = 1; number <= profile->entries.count; number++) {
        const struct profile_entry *entry = &profile->entries.items[number - 1];
        amount_add(&totals->items[profile_leaf(profile, entry->stack)->function].self, entry);
        for (uint32_t stack = entry->stack; stack; stack = profile_caller(profile, stack)) {
            uint32_t function = profile_leaf(profile, stack)->function;
            if (counted_for[function] != number)
                amount_add(&totals->items[function].total, entry);
            counted_for[function] = number;
            works_on[function] |= 1U << activity_of_stack(&activities, entry->thread, stack);
        }
    }
    // A runtime's function that served only its collector, or only its compiler, is a part of that.
    vector_each (row, totals)
        if (row->activity == ACTIVITY_RUNTIME && __builtin_popcount(works_on[row->function]) == 1)
            row->activity = (enum activity)__builtin_ctz(works_on[row->function]);
    vector_sort(totals, hottest_first);
    totals->count = count < limit ? count : limit;
    list_included(profile, totals);
}

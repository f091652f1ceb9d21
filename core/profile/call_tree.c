#include "profile/call_tree.h"

#include "base/memory.h"

typedef VECTOR(uint32_t) function_list;

void call_tree_free(struct call_tree *calls) {
    stack_tree_free(&calls->tree);
    vector_free(&calls->paths);
}

static uint32_t function_at(const struct profile *profile, uint32_t stack) {
    return profile_leaf(profile, stack)->function;
}

// Lists the functions from the leaf of `stack` up to, but without, the leaf of `end`.
static void list_functions(const struct profile *profile, uint32_t stack, uint32_t end,
                           function_list *list) {
    for (list->count = 0; stack != end; stack = profile_caller(profile, stack)) {
        uint32_t function = function_at(profile, stack);
        if (!list->count || list->items[list->count - 1] != function)
            vector_push(list, function);
    }
}

static void add_path(struct call_tree *calls, const function_list *list, bool is_upwards,
                     const struct profile_entry *entry) {
    uint32_t path = EMPTY_STACK;
    amount_add(&calls->paths.items[path].total, entry);
    for (size_t step = 0; step < list->count; step++) {
        uint32_t function = list->items[is_upwards ? step : list->count - 1 - step];
        path = stack_tree_extend(&calls->tree, path, function);
        if (path == calls->paths.count)
            vector_push(&calls->paths, (struct call_path){0});
        amount_add(&calls->paths.items[path].total, entry);
    }
    calls->paths.items[path].own_weight += entry->weight;
}

void call_tree_fill(struct call_tree *calls, const struct profile *profile, struct patterns start,
                    bool wants_callers) {
    SCOPED_FREE bool *matches = profile_match_functions(profile, start);
    function_list list = {0};
    vector_push(&calls->paths, (struct call_path){0});
    vector_each (entry, &profile->entries) {
        uint32_t call = entry->stack;
        while (call && !matches[function_at(profile, call)])
            call = profile_caller(profile, call);
        if (!call && start.count)
            continue;
        if (wants_callers) {
            while (call && matches[function_at(profile, call)])
                call = profile_caller(profile, call);
            list_functions(profile, call, EMPTY_STACK, &list);
        } else {
            list_functions(profile, entry->stack, call, &list);
        }
        add_path(calls, &list, wants_callers, entry);
    }
    vector_free(&list);
}

#include "profile/comparison.h"

#include "base/memory.h"
#include "base/text.h"
#include "profile/waits.h"

void comparison_free(struct comparison *comparison) {
    interner_free(&comparison->names);
    vector_free(&comparison->functions);
    stack_tree_free(&comparison->tree);
    vector_free(&comparison->stacks);
}

// Returns the number that each of the profile's stacks has in the comparison.
static uint32_t *add_stacks(struct comparison *comparison, const struct profile *profile,
                            const char *const *names) {
    size_t function_count = profile->functions.entries.count;
    SCOPED_FREE uint32_t *name_of = xcalloc(function_count, sizeof(uint32_t));
    for (size_t id = 0; id < function_count; id++)
        name_of[id] = interner_add_text(&comparison->names, names[id]);

    // A stack always has a higher number than its caller.
    uint32_t *stack_of = xcalloc(profile->tree.stacks.count, sizeof(uint32_t));
    for (uint32_t id = 1; id < profile->tree.stacks.count; id++) {
        uint32_t function = profile_leaf(profile, id)->function;
        stack_of[id] = stack_of[profile_caller(profile, id)];
        // Which thread of a pool held a lock differs by chance.
        if (!text_starts_with(names[function], HOLDER_MARK))
            stack_of[id] = stack_tree_extend(&comparison->tree, stack_of[id], name_of[function]);
    }

    while (comparison->functions.count < comparison->names.entries.count)
        vector_push(&comparison->functions, (struct compared_function){0});
    while (comparison->stacks.count < comparison->tree.stacks.count)
        vector_push(&comparison->stacks, (struct compared_stack){0});
    return stack_of;
}

void comparison_add(struct comparison *comparison, size_t side, const struct profile *profile,
                    const char *const *names) {
    SCOPED_FREE uint32_t *stack_of = add_stacks(comparison, profile, names);
    const struct profile_stack *stacks = comparison->tree.stacks.items;
    struct compared_function *functions = comparison->functions.items;

    // A recursive function appears many times in one stack.
    SCOPED_FREE size_t *counted_for = xcalloc(comparison->functions.count, sizeof(size_t));
    for (size_t number = 1; number <= profile->entries.count; number++) {
        const struct profile_entry *entry = &profile->entries.items[number - 1];
        uint32_t innermost = stack_of[entry->stack];
        for (uint32_t stack = innermost; stack; stack = stacks[stack].caller) {
            uint32_t name = stacks[stack].frame;
            comparison->stacks.items[stack].weight[side] += entry->weight;
            comparison->stacks.items[stack].squares += entry->weight_squares;
            if (stack == innermost) {
                functions[name].self[side] += entry->weight;
                functions[name].self_squares += entry->weight_squares;
            }
            if (counted_for[name] != number) {
                functions[name].total[side] += entry->weight;
                functions[name].total_squares += entry->weight_squares;
            }
            counted_for[name] = number;
        }
    }
}

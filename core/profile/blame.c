#include "profile/blame.h"

#include "base/memory.h"

struct charge {
    struct blame_key key;
    bool is_focused;
};

// Unnamed code counts as a function too, if its file is known.
static bool is_function(const struct profile *profile, const struct profile_frame *frame) {
    if (frame->kind == SYMBOL_UNKNOWN)
        return *profile_function(profile, frame->function)->module;
    return frame->kind != SYMBOL_KERNEL && frame->kind != SYMBOL_STUB &&
           frame->kind != SYMBOL_MARKER;
}

static struct charge *charge_stacks(const struct activities *activities, const bool *matches) {
    const struct profile *profile = activities->profile;
    struct charge *charges = xcalloc(profile->tree.stacks.count + 1, sizeof *charges);
    charges[EMPTY_STACK].key = (struct blame_key){NO_FRAME, NO_FRAME, NO_FRAME, NO_FRAME, 0};
    for (uint32_t id = 1; id < profile->tree.stacks.count; id++) {
        struct profile_stack stack = profile->tree.stacks.items[id];
        const struct profile_frame *frame = profile_frame(profile, stack.frame);
        struct charge *charge = &charges[id];
        *charge = charges[stack.caller];
        charge->is_focused |= matches[frame->function];
        charge->key.mark = frame->kind == SYMBOL_MARKER ? stack.frame : NO_FRAME;
        if (is_function(profile, frame)) {
            charge->key.leaf = stack.frame;
            if (!matches[frame->function] &&
                activities->of_frame[stack.frame] == ACTIVITY_APPLICATION) {
                charge->is_focused = false;
                charge->key.method = stack.frame;
                charge->key.callee = NO_FRAME;
            } else if (charge->key.callee == NO_FRAME && charge->key.method != NO_FRAME) {
                charge->key.callee = stack.frame;
            }
        }
    }
    return charges;
}

void profile_blame(const struct profile *profile, struct patterns focus, blame_list *list) {
    list->count = 0;
    SCOPED_FREE bool *matches = profile_match_functions(profile, focus);
    if (focus.count && !memchr(matches, true, profile->functions.entries.count))
        return;
    SCOPED(activities_free) struct activities activities = activities_of(profile);
    SCOPED_FREE struct charge *charges = charge_stacks(&activities, matches);
    SCOPED(item_interner_free) struct item_interner keys = {0};
    vector_each (entry, &profile->entries) {
        if (focus.count && !charges[entry->stack].is_focused)
            continue;
        struct blame_key key = charges[entry->stack].key;
        // What a collector or a compiler does in the kernel is still its work.
        key.activity = activity_of_stack(&activities, entry->thread, entry->stack);
        if (key.activity != ACTIVITY_GC && key.activity != ACTIVITY_JIT &&
            profile_leaf(profile, entry->stack)->kind == SYMBOL_KERNEL)
            key.activity = ACTIVITY_KERNEL;
        uint32_t id = item_interner_add(&keys, &key, sizeof key);
        if (id == list->count)
            vector_push(list, (struct blame){.key = key});
        amount_add(&list->items[id].amount, entry);
    }
}

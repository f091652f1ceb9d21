#include "profile/gaps.h"

#include "base/memory.h"
#include "profile/thread_state.h"

static const char *name_of(const struct profile *profile, const struct profile_frame *frame) {
    return profile_function(profile, frame->function)->name;
}

static bool is_managed(const struct profile_frame *frame) {
    return frame->is_named && frame->kind != SYMBOL_NATIVE && frame->kind != SYMBOL_KERNEL &&
           frame->kind != SYMBOL_STUB;
}

// Generated code with no name may be any method, so its time belongs to no caller.
static bool hides_a_method(const struct profile *profile, const struct profile_frame *frame) {
    return !frame->is_named && frame->kind != SYMBOL_STUB &&
           !*profile_function(profile, frame->function)->module;
}

static const char *why_unnamed(const struct profile *profile, uint32_t stack) {
    const struct profile_frame *leaf = profile_leaf(profile, stack);
    const struct profile_function *function = profile_function(profile, leaf->function);
    if (leaf->is_named)
        return NULL;
    return leaf->kind != SYMBOL_STUB && *function->module ? function->module : function->name;
}

static bool has_managed_caller(const struct profile *profile, uint32_t stack) {
    for (; stack; stack = profile_caller(profile, stack)) {
        const struct profile_frame *frame = profile_leaf(profile, stack);
        if (is_managed(frame) || hides_a_method(profile, frame))
            return is_managed(frame);
    }
    return false;
}

static bool has_markers(const struct profile *profile) {
    for (uint32_t id = 0; id < profile->frames.entries.count; id++)
        if (profile_frame(profile, id)->kind == SYMBOL_MARKER)
            return true;
    return false;
}

static const char *why_unrooted(const struct profile *profile, uint32_t stack) {
    for (; stack; stack = profile_caller(profile, stack))
        if (profile_leaf(profile, stack)->kind == SYMBOL_MARKER)
            return name_of(profile, profile_leaf(profile, stack));
    return "";
}

static const char *unread_interpreter(const struct profile *profile, uint32_t stack,
                                      const bool *interpreters) {
    const char *found = NULL;
    for (; stack; stack = profile_caller(profile, stack)) {
        const struct profile_frame *frame = profile_leaf(profile, stack);
        if (is_managed(frame))
            return NULL;
        if (interpreters[frame->function])
            found = name_of(profile, frame);
    }
    return found;
}

static const char *cause_of(const struct profile *profile, const struct profile_entry *entry,
                            enum gap_kind kind, const bool *interpreters, bool seeks_markers) {
    uint32_t stack = profile_without_state(profile, entry->stack);
    if (kind == GAP_UNROOTED && entry->rooted)
        return NULL;
    if (kind == GAP_UNROOTED)
        return why_unrooted(profile, seeks_markers ? stack : EMPTY_STACK);
    if (kind == GAP_UNINTERPRETED)
        return unread_interpreter(profile, stack, interpreters);
    const char *cause = why_unnamed(profile, stack);
    if (cause && kind == GAP_UNCHARGED && has_managed_caller(profile, stack))
        return NULL;
    return cause;
}

static int heaviest_first(const void *untyped_left, const void *untyped_right) {
    const struct gap *left = untyped_left, *right = untyped_right;
    if (left->amount.weight != right->amount.weight)
        return COMPARE(right->amount.weight, left->amount.weight);
    return strcmp(left->cause, right->cause);
}

void profile_gaps(const struct profile *profile, enum gap_kind kind, const bool *interpreters,
                  gap_list *gaps) {
    // Maps a cause to its index in `gaps` plus one. A profile interns its texts, so the pointer is
    // the key.
    SCOPED(id_map_free) struct id_map places = {0};
    bool seeks_markers = has_markers(profile); // another tool's file has none
    gaps->count = 0;
    vector_each (entry, &profile->entries) {
        const char *cause = cause_of(profile, entry, kind, interpreters, seeks_markers);
        if (!cause)
            continue;
        if (!id_map_get(&places, (uintptr_t)cause)) {
            vector_push(gaps, (struct gap){.cause = cause});
            id_map_set(&places, (uintptr_t)cause, gaps->count);
        }
        amount_add(&gaps->items[id_map_get(&places, (uintptr_t)cause) - 1].amount, entry);
    }
    vector_sort(gaps, heaviest_first);
}

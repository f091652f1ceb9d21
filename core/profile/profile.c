#include "profile/profile.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/text.h"

static uint64_t key_of_stack(const void *stacks, uint32_t number) {
    const struct profile_stack *stack = (const struct profile_stack *)stacks + number;
    return id_pair(stack->caller, stack->frame);
}

// A new branch is added from its root to its leaf, so most stacks lie next to their caller's.
uint32_t stack_tree_extend(struct stack_tree *tree, uint32_t caller, uint32_t frame) {
    if (!tree->stacks.count)
        vector_push(&tree->stacks, (struct profile_stack){0}); // EMPTY_STACK
    uint64_t key = id_pair(caller, frame);
    uint32_t stack = caller + 1, unused = (uint32_t)tree->stacks.count;
    if (stack != unused && key_of_stack(tree->stacks.items, stack) != key)
        stack = id_index_add(&tree->index, (struct keyed_items){tree->stacks.items, key_of_stack},
                             key, unused);
    if (stack == unused)
        vector_push(&tree->stacks, (struct profile_stack){caller, frame});
    return stack;
}

void stack_tree_free(struct stack_tree *tree) {
    vector_free(&tree->stacks);
    id_index_free(&tree->index);
}

struct profile *profile_new(void) {
    return xcalloc(1, sizeof(struct profile));
}

void profile_free(struct profile *profile) {
    interner_release(profile->texts);
    item_interner_free(&profile->functions);
    item_interner_free(&profile->frames);
    item_interner_free(&profile->threads);
    vector_free(&profile->owners);
    stack_tree_free(&profile->tree);
    vector_free(&profile->entries);
    id_index_free(&profile->entry_index);
    vector_free(&profile->samples);
    timeline_free(&profile->timeline);
    free(profile);
}

const char *profile_keep_text(struct profile *profile, const char *text) {
    if (!profile->texts)
        profile->texts = interner_share(NULL);
    return interner_keep(&profile->texts->interner, text ? text : "");
}

static const char *keep_name(struct profile *profile, const struct symbol *symbol) {
    if (!profile->splits_lines || !symbol->line)
        return profile_keep_text(profile, symbol->name);
    SCOPED(buffer_free) struct buffer name = {0};
    buffer_printf(&name, "%s:%" PRIu32, symbol->name, symbol->line);
    return profile_keep_text(profile, buffer_text(&name));
}

static bool is_named(const struct symbol *symbol, const char *name) {
    if (symbol->kind == SYMBOL_STUB)
        return symbol->module && strcmp(symbol->module, SYMBOL_VM_STUBS) == 0;
    return symbol->kind != SYMBOL_MARKER && symbol->kind != SYMBOL_UNKNOWN &&
           !text_starts_with(name, "[unknown");
}

uint32_t profile_add_frame(struct profile *profile, const struct symbol *symbol) {
    struct profile_function function = {keep_name(profile, symbol),
                                        profile_keep_text(profile, symbol->module)};
    struct profile_frame frame = {
        .function = item_interner_add(&profile->functions, &function, sizeof function),
        .kind = symbol->kind,
        .is_named = is_named(symbol, function.name),
        .file = profile_keep_text(profile, symbol->file),
        .loaded_from = profile_keep_text(profile, symbol->loaded_from),
        .includes = profile_keep_text(profile, symbol->includes),
        .line = symbol->line,
    };
    return item_interner_add(&profile->frames, &frame, sizeof frame);
}

uint32_t profile_add_thread(struct profile *profile, uint32_t pid, uint32_t tid, const char *name) {
    struct profile_thread thread = {profile_keep_text(profile, name), pid, tid};
    return item_interner_add(&profile->threads, &thread, sizeof thread);
}

void profile_set_owner(struct profile *profile, uint32_t function, enum owner owner) {
    while (profile->owners.count <= function)
        vector_push(&profile->owners, OWNER_UNKNOWN);
    profile->owners.items[function] = (uint8_t)owner;
}

enum owner profile_owner(const struct profile *profile, uint32_t function) {
    return function < profile->owners.count ? profile->owners.items[function] : OWNER_UNKNOWN;
}

static uint64_t key_of_entry(const void *entries, uint32_t number) {
    const struct profile_entry *entry = (const struct profile_entry *)entries + number;
    return id_pair(entry->thread << 1 | entry->rooted, entry->stack);
}

uint32_t profile_add_entry(struct profile *profile, struct profile_entry entry) {
    struct keyed_items entries = {profile->entries.items, key_of_entry};
    uint32_t unused = (uint32_t)profile->entries.count;
    uint32_t number = id_index_add(&profile->entry_index, entries, key_of_entry(&entry, 0), unused);
    if (number == unused)
        vector_push(&profile->entries, entry);
    else
        profile_entry_absorb(&profile->entries.items[number], entry);
    return number;
}

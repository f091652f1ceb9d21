#include "profile/profile.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/text.h"

uint32_t stack_tree_extend(struct stack_tree *tree, uint32_t caller, uint32_t frame) {
    uint32_t stack = (uint32_t)id_map_get(&tree->index, id_pair(caller, frame));
    if (stack)
        return stack;
    if (!tree->stacks.count)
        vector_push(&tree->stacks, (struct profile_stack){0}); // EMPTY_STACK
    stack = (uint32_t)tree->stacks.count;
    vector_push(&tree->stacks, (struct profile_stack){caller, frame});
    id_map_set(&tree->index, id_pair(caller, frame), stack);
    return stack;
}

void stack_tree_free(struct stack_tree *tree) {
    vector_free(&tree->stacks);
    id_map_free(&tree->index);
}

struct profile *profile_new(void) {
    return xcalloc(1, sizeof(struct profile));
}

void profile_free(struct profile *profile) {
    interner_free(&profile->texts);
    interner_free(&profile->functions);
    interner_free(&profile->frames);
    interner_free(&profile->threads);
    stack_tree_free(&profile->tree);
    vector_free(&profile->entries);
    id_map_free(&profile->entry_index);
    vector_free(&profile->samples);
    timeline_free(&profile->timeline);
    free(profile);
}

static const char *keep(struct profile *profile, const char *text) {
    return interner_keep(&profile->texts, text ? text : "");
}

static const char *keep_name(struct profile *profile, const struct symbol *symbol) {
    if (!profile->splits_lines || !symbol->line)
        return keep(profile, symbol->name);
    SCOPED(buffer_free) struct buffer name = {0};
    buffer_printf(&name, "%s:%" PRIu32, symbol->name, symbol->line);
    return keep(profile, buffer_text(&name));
}

static bool is_named(const struct symbol *symbol, const char *name) {
    if (symbol->kind == SYMBOL_STUB)
        return symbol->module && strcmp(symbol->module, SYMBOL_VM_STUBS) == 0;
    return symbol->kind != SYMBOL_MARKER && symbol->kind != SYMBOL_UNKNOWN &&
           !text_starts_with(name, "[unknown");
}

uint32_t profile_add_frame(struct profile *profile, const struct symbol *symbol) {
    struct profile_function function = {keep_name(profile, symbol), keep(profile, symbol->module)};
    struct profile_frame frame = {
        .function = interner_add(&profile->functions, &function, sizeof function),
        .kind = symbol->kind,
        .is_named = is_named(symbol, function.name),
        .file = keep(profile, symbol->file),
        .includes = keep(profile, symbol->includes),
        .line = symbol->line,
    };
    return interner_add(&profile->frames, &frame, sizeof frame);
}

uint32_t profile_add_thread(struct profile *profile, uint32_t pid, uint32_t tid, const char *name) {
    struct profile_thread thread = {keep(profile, name), pid, tid};
    return interner_add(&profile->threads, &thread, sizeof thread);
}

uint32_t profile_add_entry(struct profile *profile, struct profile_entry entry) {
    uint64_t key = id_pair(entry.thread << 1 | entry.rooted, entry.stack);
    uint64_t place = id_map_get(&profile->entry_index, key);
    if (place) {
        profile_entry_absorb(&profile->entries.items[place - 1], entry);
        return (uint32_t)(place - 1);
    }
    vector_push(&profile->entries, entry);
    id_map_set(&profile->entry_index, key, profile->entries.count);
    return (uint32_t)(profile->entries.count - 1);
}

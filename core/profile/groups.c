#include "profile/groups.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "profile/waits.h"

void groups_free(struct groups *groups) {
    interner_free(&groups->texts);
    interner_free(&groups->keys);
    vector_free(&groups->rows);
}

static void count(struct groups *groups, struct group_key key, const struct profile *profile,
                  size_t entry) {
    key.name = interner_keep(&groups->texts, key.name);
    key.module = key.module && *key.module ? interner_keep(&groups->texts, key.module) : NULL;
    uint32_t id = interner_add(&groups->keys, &key, sizeof key);
    if (id == groups->rows.count)
        vector_push(&groups->rows, (struct group){.key = key});
    struct group *group = &groups->rows.items[id];
    if (group->last_entry != entry + 1)
        amount_add(&group->amount, &profile->entries.items[entry]);
    group->last_entry = entry + 1;
}

static int heaviest_first(const void *untyped_left, const void *untyped_right) {
    const struct group *left = untyped_left, *right = untyped_right;
    if (left->amount.weight != right->amount.weight)
        return COMPARE(right->amount.weight, left->amount.weight);
    int order = strcmp(left->key.name, right->key.name);
    return order ? order : COMPARE(left->key.tid, right->key.tid);
}

static const char *pool_name(const char *thread, struct buffer *name) {
    size_t size = strlen(thread);
    while (size && isdigit((unsigned char)thread[size - 1]))
        size--;
    buffer_append(name, thread, size);
    if (thread[size])
        buffer_append_char(name, '*');
    return buffer_text(name);
}

static struct group_key function_key(const struct profile *profile, uint32_t stack) {
    const struct profile_function *function =
        profile_function(profile, profile_leaf(profile, stack)->function);
    return (struct group_key){.name = function->name, .module = function->module};
}

static struct group_key key_of(const struct profile *profile, const struct profile_entry *entry,
                               enum grouping grouping, struct buffer *name) {
    const struct profile_thread *thread = profile_thread(profile, entry->thread);
    struct group_key leaf = function_key(profile, entry->stack);
    name->size = 0;
    switch (grouping) {
    case GROUP_BY_THREAD:
        return (struct group_key){.name = thread->name, .pid = thread->pid, .tid = thread->tid};
    case GROUP_BY_POOL:
        return (struct group_key){.name = pool_name(thread->name, name)};
    case GROUP_BY_PROCESS:
        buffer_printf(name, "%" PRIu32, thread->pid);
        return (struct group_key){.name = buffer_text(name), .pid = thread->pid};
    case GROUP_BY_MODULE:
        return (struct group_key){.name = *leaf.module ? leaf.module : "[no module]"};
    case GROUP_BY_KIND:
        return (struct group_key){.name =
                                      symbol_kind_name(profile_leaf(profile, entry->stack)->kind)};
    default:
        return leaf;
    }
}

static struct group_key wait_key(const struct wait_reader *reader,
                                 const struct profile_entry *entry, enum grouping grouping) {
    if (grouping == GROUP_BY_ACTIVITY)
        return (struct group_key){.name = activity_name(wait_activity(reader, entry))};
    struct wait_reading reading = wait_read(reader, entry);
    if (grouping == GROUP_BY_WAIT)
        return (struct group_key){.name = WAIT_CLASS_NAMES[reading.class]};
    struct group_key key = function_key(reader->profile, reading.caller);
    key.wait = WAIT_CLASS_NAMES[reading.class];
    key.lock = wait_find_mark(reader->profile, entry->stack, LOCK_MARK);
    if (grouping == GROUP_BY_LOCK_HOLDER)
        key.holder = wait_find_mark(reader->profile, entry->stack, HOLDER_MARK);
    return key;
}

void profile_group(const struct profile *profile, enum grouping grouping, struct groups *groups) {
    bool reads_waits = grouping >= GROUP_BY_WAIT ||
                       (grouping == GROUP_BY_ACTIVITY && profile->measure != MEASURE_MOMENTS);
    SCOPED(buffer_free) struct buffer name = {0};
    SCOPED(activities_free) struct activities activities = {0};
    SCOPED(wait_reader_free) struct wait_reader waits = {0};
    if (reads_waits)
        waits = wait_reader_of(profile);
    else if (grouping == GROUP_BY_ACTIVITY)
        activities = activities_of(profile);
    for (size_t id = 0; id < profile->entries.count; id++) {
        const struct profile_entry *entry = &profile->entries.items[id];
        struct group_key key = {0};
        if (reads_waits)
            key = wait_key(&waits, entry, grouping);
        else if (grouping == GROUP_BY_ACTIVITY)
            key.name = activity_name(activity_of_entry(&activities, entry));
        else
            key = key_of(profile, entry, grouping, &name);
        count(groups, key, profile, id);
    }
    vector_sort(&groups->rows, heaviest_first);
}

void profile_group_neighbours(const struct profile *profile, struct patterns patterns,
                              bool wants_callers, struct groups *groups) {
    SCOPED_FREE bool *matches = profile_match_functions(profile, patterns);
    for (size_t id = 0; id < profile->entries.count; id++) {
        uint32_t callee = profile->entries.items[id].stack;
        for (uint32_t caller; (caller = profile_caller(profile, callee)); callee = caller)
            if (matches[profile_leaf(profile, wants_callers ? callee : caller)->function])
                count(groups, function_key(profile, wants_callers ? caller : callee), profile, id);
    }
    vector_sort(&groups->rows, heaviest_first);
}

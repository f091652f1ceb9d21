#include "profile/select.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "profile/pattern.h"
#include "profile/waits.h"

bool *profile_match_functions(const struct profile *profile, struct patterns patterns) {
    bool *matches = xcalloc(profile->functions.entries.count, sizeof(bool));
    for (uint32_t id = 0; id < profile->functions.entries.count; id++) {
        const char *name = profile_function(profile, id)->name;
        for (size_t at = 0; at < patterns.count && !matches[id]; at++)
            matches[id] = pattern_matches_function(patterns.items[at], name);
    }
    return matches;
}

// For each stack, whether it holds a function that matches.
static bool *match_stacks(const struct profile *profile, struct patterns patterns) {
    SCOPED_FREE bool *functions = profile_match_functions(profile, patterns);
    bool *matches = xcalloc(profile->tree.stacks.count, sizeof(bool));
    for (uint32_t id = 1; id < profile->tree.stacks.count; id++)
        matches[id] =
            matches[profile_caller(profile, id)] || functions[profile_leaf(profile, id)->function];
    return matches;
}

static bool any_matches(struct patterns patterns, const char *text) {
    for (size_t at = 0; at < patterns.count; at++)
        if (pattern_matches(patterns.items[at], text))
            return true;
    return false;
}

static bool any_is_id(struct patterns patterns, uint32_t id) {
    char decimal[16];
    (void)snprintf(decimal, sizeof decimal, "%" PRIu32, id);
    return any_matches(patterns, decimal);
}

static bool *match_threads(const struct profile *profile, const struct selection *selection) {
    bool *matches = xcalloc(profile->threads.entries.count, sizeof(bool));
    for (uint32_t id = 0; id < profile->threads.entries.count; id++) {
        const struct profile_thread *thread = profile_thread(profile, id);
        if (selection->pids.count && !any_is_id(selection->pids, thread->pid))
            continue;
        matches[id] = selection->threads.count + selection->tids.count == 0 ||
                      any_matches(selection->threads, thread->name) ||
                      any_is_id(selection->tids, thread->tid);
    }
    return matches;
}

static void keep_waits(const struct profile *profile, struct patterns classes, bool *matches) {
    SCOPED(wait_reader_free) struct wait_reader reader = wait_reader_of(profile);
    for (size_t id = 0; id < profile->entries.count; id++) {
        enum wait_class class = wait_read(&reader, &profile->entries.items[id]).class;
        matches[id] &= any_matches(classes, WAIT_CLASS_NAMES[class]);
    }
}

static bool *match_entries(const struct profile *profile, const struct selection *selection) {
    SCOPED_FREE bool *threads = match_threads(profile, selection);
    SCOPED_FREE bool *focused = match_stacks(profile, selection->focus);
    SCOPED_FREE bool *ignored = match_stacks(profile, selection->ignore);
    bool *matches = xcalloc(profile->entries.count, sizeof(bool));
    for (size_t id = 0; id < profile->entries.count; id++) {
        const struct profile_entry *entry = &profile->entries.items[id];
        matches[id] = threads[entry->thread] && !ignored[entry->stack] &&
                      (focused[entry->stack] || !selection->focus.count);
    }
    if (selection->waits.count)
        keep_waits(profile, selection->waits, matches);
    return matches;
}

// Only what a copied sample refers to is copied, so the result lists no idle function or thread.
struct copying {
    struct profile *to;
    const struct profile *from;
    uint32_t id_shift;
    uint32_t *stacks, *entries; // the copy's number (plus 1 for an entry), or 0
    VECTOR(uint32_t) path;
};

static uint32_t copy_frame(struct copying *copying, const struct profile_frame *frame) {
    const struct profile_function *function = profile_function(copying->from, frame->function);
    uint32_t copy =
        profile_add_frame(copying->to, &(struct symbol){.name = function->name,
                                                        .loaded_from = frame->loaded_from,
                                                        .module = function->module,
                                                        .file = frame->file,
                                                        .includes = frame->includes,
                                                        .line = frame->line,
                                                        .kind = frame->kind});
    profile_set_owner(copying->to, profile_frame(copying->to, copy)->function,
                      profile_owner(copying->from, frame->function));
    return copy;
}

static uint32_t copy_stack(struct copying *copying, uint32_t stack) {
    for (; stack && !copying->stacks[stack]; stack = profile_caller(copying->from, stack))
        vector_push(&copying->path, stack);
    uint32_t copy = copying->stacks[stack];
    while (copying->path.count) {
        stack = copying->path.items[--copying->path.count];
        uint32_t frame = copy_frame(copying, profile_leaf(copying->from, stack));
        copy = copying->stacks[stack] = stack_tree_extend(&copying->to->tree, copy, frame);
    }
    return copy;
}

// Returns the number of the entry's copy, to which nothing has been added.
static uint32_t copy_entry(struct copying *copying, size_t id) {
    if (!copying->entries[id]) {
        const struct profile_entry *entry = &copying->from->entries.items[id];
        const struct profile_thread *thread = profile_thread(copying->from, entry->thread);
        struct profile_entry copy = {
            .thread = profile_add_thread(copying->to, thread->pid + copying->id_shift,
                                         thread->tid + copying->id_shift, thread->name),
            .stack = copy_stack(copying, entry->stack),
            .rooted = entry->rooted,
        };
        copying->entries[id] = profile_add_entry(copying->to, copy) + 1;
    }
    return copying->entries[id] - 1;
}

// Returns false if no part of the sample lies within the selection's times.
static bool clip(struct profile_sample *sample, const struct selection *selection,
                 bool is_interval) {
    if (!is_interval || !sample->weight)
        return sample->time >= selection->from && sample->time < selection->to;
    uint64_t start = sample->time > sample->weight ? sample->time - sample->weight : 0;
    if (start < selection->from)
        start = selection->from;
    if (sample->time > selection->to)
        sample->time = selection->to;
    sample->weight = sample->time - start;
    return sample->time > start;
}

static void copy_samples(struct copying *copying, const bool *wanted,
                         const struct selection *selection) {
    struct profile *to = copying->to;
    bool is_interval = copying->from->measure != MEASURE_MOMENTS;
    vector_each (whole, &copying->from->samples) {
        struct profile_sample sample = *whole;
        if (!wanted[sample.entry] || (selection->by_time && !clip(&sample, selection, is_interval)))
            continue;
        sample.entry = copy_entry(copying, sample.entry);
        sample.time += selection->time_shift;
        profile_entry_absorb(&to->entries.items[sample.entry],
                             profile_entry_of_sample(sample.weight));
        profile_keep_sample(to, sample);
    }
}

static void copy_sums(struct copying *copying, const bool *wanted) {
    for (size_t id = 0; id < copying->from->entries.count; id++) {
        if (!wanted[id])
            continue;
        uint32_t copy = copy_entry(copying, id);
        profile_entry_absorb(&copying->to->entries.items[copy], copying->from->entries.items[id]);
    }
    vector_each (cell, &copying->from->timeline.cells) {
        if (!copying->to->timeline.step || !wanted[cell->entry])
            continue;
        struct timeline_cell copy = *cell;
        copy.entry = copy_entry(copying, cell->entry);
        timeline_add_cell(&copying->to->timeline, copy);
    }
}

void profile_add_selection(struct profile *to, const struct profile *from,
                           const struct selection *selection) {
    SCOPED_FREE bool *wanted = match_entries(from, selection);
    SCOPED_FREE uint32_t *stacks = xcalloc(from->tree.stacks.count, sizeof(uint32_t));
    SCOPED_FREE uint32_t *entries = xcalloc(from->entries.count, sizeof(uint32_t));
    struct copying copying = {.to = to,
                              .from = from,
                              .id_shift = selection->id_shift,
                              .stacks = stacks,
                              .entries = entries};
    to->measure = from->measure;
    if (from->keeps_times)
        copy_samples(&copying, wanted, selection);
    else
        copy_sums(&copying, wanted);
    vector_free(&copying.path);
}

// The weight of the waits whose stacks show no caller. Any of them may be a wait for a lock.
static uint64_t weigh_unread(const struct profile *profile) {
    SCOPED(wait_reader_free) struct wait_reader reader = wait_reader_of(profile);
    uint64_t weight = 0;
    vector_each (entry, &profile->entries) {
        struct wait_reading reading = wait_read(&reader, entry);
        if (reading.class == WAIT_OTHER &&
            profile_leaf(profile, reading.caller)->kind == SYMBOL_MARKER)
            weight += entry->weight;
    }
    return weight;
}

void profile_keep_lock_waits(struct profile *profile) {
    struct profile *all = profile_new();
    *all = *profile;
    *profile =
        (struct profile){.keeps_times = all->keeps_times,
                         .timeline = {.start = all->timeline.start, .step = all->timeline.step},
                         .first_time = all->first_time,
                         .last_time = all->last_time,
                         .unread_weight = weigh_unread(all),
                         .lost = all->lost,
                         .throttles = all->throttles};
    const char *lock = WAIT_CLASS_NAMES[WAIT_LOCK];
    profile_add_selection(profile, all, &(struct selection){.waits = {&lock, 1}});
    profile_free(all);
}

static int earliest_first(const void *untyped_left, const void *untyped_right) {
    const struct profile_sample *left = untyped_left, *right = untyped_right;
    return left->time != right->time ? COMPARE(left->time, right->time)
                                     : COMPARE(left->entry, right->entry);
}

void profile_sort_samples(struct profile *profile) {
    for (size_t at = 1; at < profile->samples.count; at++) {
        if (profile->samples.items[at].time < profile->samples.items[at - 1].time) {
            vector_sort(&profile->samples, earliest_first);
            return;
        }
    }
}

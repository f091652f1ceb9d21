#include "profile/packed.h"

#include <nettle/base64.h>

#include "base/compress.h"
#include "base/memory.h"
#include "base/text.h"
#include "profile/thread_state.h"
#include "profile/waits.h"

enum column {
    STACK,
    THREAD,
    BUCKET,
    COUNT,
    CARRIED,
    WEIGHT,
    PART,
    ROOTED,
    NAMED,
    COLUMN_COUNT
};

struct row {
    uint64_t values[COLUMN_COUNT];
};

typedef VECTOR(struct row) row_list;

static void put_text(struct buffer *texts, const char *text) {
    text_append_printable(texts, text, strlen(text));
    buffer_append_char(texts, '\0');
}

static void put_names(struct buffer *out, struct buffer *texts,
                      const struct activities *activities) {
    const struct profile *profile = activities->profile;
    buffer_append_uleb128(out, profile->functions.entries.count);
    for (uint32_t id = 0; id < profile->functions.entries.count; id++) {
        put_text(texts, profile_function(profile, id)->name);
        put_text(texts, profile_function(profile, id)->module);
    }
    buffer_append_uleb128(out, profile->frames.entries.count);
    for (uint32_t id = 0; id < profile->frames.entries.count; id++) {
        buffer_append_uleb128(out, profile_frame(profile, id)->function);
        put_text(texts, symbol_kind_name(profile_frame(profile, id)->kind));
        put_text(texts, profile_frame(profile, id)->includes);
        buffer_append_uleb128(out, activity_is_own_code(activities, id));
    }
    buffer_append_uleb128(out, profile->threads.entries.count);
    for (uint32_t id = 0; id < profile->threads.entries.count; id++) {
        put_text(texts, profile_thread(profile, id)->name);
        buffer_append_uleb128(out, profile_thread(profile, id)->pid);
        buffer_append_uleb128(out, profile_thread(profile, id)->tid);
    }
}

// A function calls few others, so a rank takes far fewer bits than a frame's number.
static void put_stacks(struct buffer *out, const struct profile *profile) {
    const struct profile_stack *stacks = profile->tree.stacks.items;
    size_t count = profile->tree.stacks.count;
    buffer_append_uleb128(out, count ? count - 1 : 0);
    for (size_t id = 1; id < count; id++)
        buffer_append_uleb128(out, id - stacks[id].caller);

    SCOPED(id_map_free) struct id_map ranks = {0};
    SCOPED_FREE uint32_t *callees = xcalloc(profile->frames.entries.count + 1, sizeof(uint32_t));
    for (size_t id = 1; id < count; id++) {
        uint32_t caller = stacks[id].caller ? stacks[stacks[id].caller].frame + 1 : 0;
        uint64_t call = id_pair(caller, stacks[id].frame), rank = id_map_get(&ranks, call);
        buffer_append_uleb128(out, rank);
        if (!rank) {
            buffer_append_uleb128(out, stacks[id].frame);
            id_map_set(&ranks, call, ++callees[caller]);
        }
    }
}

static bool is_of_waits(const struct profile *profile) {
    return profile->measure != MEASURE_MOMENTS;
}

static void put_parts(struct buffer *out, struct buffer *texts, const struct profile *profile) {
    size_t count = is_of_waits(profile) ? WAIT_CLASS_COUNT : ACTIVITY_COUNT;
    buffer_append_uleb128(out, count);
    for (size_t part = 0; part < count; part++)
        put_text(texts, is_of_waits(profile) ? WAIT_CLASS_NAMES[part]
                                             : activity_name((enum activity)part));
}

// For each entry, its class of wait or its activity. The caller frees the result.
static uint8_t *find_parts(const struct activities *activities) {
    const struct profile *profile = activities->profile;
    SCOPED(wait_reader_free) struct wait_reader waits = {0};
    if (is_of_waits(profile))
        waits = wait_reader_of(profile);
    uint8_t *parts = xcalloc(profile->entries.count, 1);
    for (size_t id = 0; id < profile->entries.count; id++) {
        const struct profile_entry *entry = &profile->entries.items[id];
        parts[id] = is_of_waits(profile) ? (uint8_t)wait_read(&waits, entry).class
                                         : (uint8_t)activity_of_entry(activities, entry);
    }
    return parts;
}

static void add_row(row_list *rows, const struct profile *profile, const uint8_t *parts,
                    struct timeline_cell cell) {
    const struct profile_entry *entry = &profile->entries.items[cell.entry];
    uint32_t stack = profile_without_state(profile, entry->stack);
    vector_push(rows, (struct row){{[STACK] = entry->stack,
                                    [THREAD] = entry->thread,
                                    [BUCKET] = cell.bucket,
                                    [COUNT] = cell.count,
                                    [CARRIED] = cell.carried,
                                    [WEIGHT] = cell.weight,
                                    [PART] = parts[cell.entry],
                                    [ROOTED] = entry->rooted,
                                    [NAMED] = profile_leaf(profile, stack)->is_named}});
}

// Returns the step.
static uint64_t list_rows(row_list *rows, const struct activities *activities, uint64_t start) {
    const struct profile *profile = activities->profile;
    SCOPED_FREE uint8_t *parts = find_parts(activities);
    SCOPED(timeline_free) struct timeline of_samples = timeline_new(start);
    of_samples.is_fine = true; // the samples are in memory anyway
    vector_each (sample, &profile->samples)
        timeline_add(&of_samples, sample->time, sample->entry, sample->weight,
                     is_of_waits(profile));
    const struct timeline *timeline = profile->keeps_times ? &of_samples : &profile->timeline;
    vector_each (cell, &timeline->cells)
        add_row(rows, profile, parts, *cell);
    for (uint32_t id = 0; !timeline->step && id < profile->entries.count; id++) {
        const struct profile_entry *entry = &profile->entries.items[id];
        add_row(rows, profile, parts,
                (struct timeline_cell){id, .count = entry->count, .weight = entry->weight});
    }
    return timeline->step;
}

static int in_column_order(const void *untyped_left, const void *untyped_right) {
    const struct row *left = untyped_left, *right = untyped_right;
    for (int column = 0; column < COLUMN_COUNT; column++)
        if (left->values[column] != right->values[column])
            return COMPARE(left->values[column], right->values[column]);
    return 0;
}

static uint64_t common_unit(const row_list *rows) {
    uint64_t unit = 0;
    vector_each (row, rows) {
        for (uint64_t other = row->values[WEIGHT]; other;) {
            uint64_t rest = unit % other;
            unit = other;
            other = rest;
        }
    }
    return unit ? unit : 1;
}

static uint64_t packed_value(const uint64_t *row, const uint64_t *last, int column, uint64_t unit) {
    bool is_in_series = row[STACK] == last[STACK] && row[THREAD] == last[THREAD];
    if (column == STACK || (column == BUCKET && is_in_series))
        return row[column] - last[column];
    return column == WEIGHT ? row[WEIGHT] / unit : row[column];
}

static void put_rows(struct buffer *out, const row_list *rows, uint64_t unit) {
    static const struct row none;
    buffer_append_uleb128(out, rows->count);
    for (int column = 0; column < COLUMN_COUNT; column++) {
        const struct row *last = &none;
        vector_each (row, rows) {
            buffer_append_uleb128(out, packed_value(row->values, last->values, column, unit));
            last = row;
        }
    }
}

struct error *profile_pack(const struct profile *profile, uint64_t start, struct buffer *out) {
    SCOPED(buffer_free) struct buffer numbers = {0};
    SCOPED(buffer_free) struct buffer texts = {0};
    SCOPED(activities_free) struct activities activities = activities_of(profile);
    row_list rows = {0};
    buffer_append_uleb128(&numbers, list_rows(&rows, &activities, start));
    vector_sort(&rows, in_column_order);
    uint64_t unit = common_unit(&rows);
    buffer_append_uleb128(&numbers, unit);
    put_names(&numbers, &texts, &activities);
    put_parts(&numbers, &texts, profile);
    put_stacks(&numbers, profile);
    put_rows(&numbers, &rows, unit);
    buffer_append_uleb128(&numbers, activities.runtime_may_be_gc);
    vector_free(&rows);

    SCOPED(buffer_free) struct buffer whole = {0};
    buffer_append_uleb128(&whole, texts.size);
    buffer_append(&whole, texts.bytes, texts.size);
    buffer_append(&whole, numbers.bytes, numbers.size);
    SCOPED(buffer_free) struct buffer packed = {0};
    TRY(compress_append(&packed, COMPRESS_ZLIB, &whole));
    size_t size = BASE64_ENCODE_RAW_LENGTH(packed.size);
    base64_encode_raw(buffer_reserve(out, size), packed.size, (const uint8_t *)packed.bytes);
    out->size += size;
    return NULL;
}

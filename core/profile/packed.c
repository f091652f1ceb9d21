#include "profile/packed.h"

#include <nettle/base64.h>

#include "base/compress.h"
#include "base/memory.h"
#include "base/text.h"
#include "profile/activity.h"

enum column {
    STACK,
    THREAD,
    BUCKET,
    COUNT,
    WEIGHT,
    ACTIVITY,
    COLUMN_COUNT
};

struct row {
    uint64_t values[COLUMN_COUNT];
};

typedef VECTOR(struct row) row_list;

static void put_text(struct buffer *out, const char *text) {
    SCOPED(buffer_free) struct buffer printable = {0};
    size_t size = strlen(text);
    if (text_plain_size(text, size) < size) {
        text_append_printable(&printable, text, size);
        text = printable.bytes;
        size = printable.size;
    }
    buffer_append_uleb128(out, size);
    buffer_append(out, text, size);
}

static void put_names(struct buffer *out, const struct activities *activities) {
    const struct profile *profile = activities->profile;
    buffer_append_uleb128(out, profile->functions.entries.count);
    for (uint32_t id = 0; id < profile->functions.entries.count; id++) {
        put_text(out, profile_function(profile, id)->name);
        put_text(out, profile_function(profile, id)->module);
    }
    buffer_append_uleb128(out, profile->frames.entries.count);
    for (uint32_t id = 0; id < profile->frames.entries.count; id++) {
        buffer_append_uleb128(out, profile_frame(profile, id)->function);
        put_text(out, symbol_kind_name(profile_frame(profile, id)->kind));
        put_text(out, profile_frame(profile, id)->includes);
        buffer_append_uleb128(out, activity_is_own_code(activities, id));
    }
    buffer_append_uleb128(out, profile->threads.entries.count);
    for (uint32_t id = 0; id < profile->threads.entries.count; id++) {
        put_text(out, profile_thread(profile, id)->name);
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

static void add_row(row_list *rows, const struct profile *profile, struct timeline_cell cell) {
    const struct profile_entry *entry = &profile->entries.items[cell.entry];
    vector_push(rows,
                (struct row){{entry->stack, entry->thread, cell.bucket, cell.count, cell.weight}});
}

// Returns the step.
static uint64_t list_rows(row_list *rows, const struct profile *profile, uint64_t start) {
    SCOPED(timeline_free) struct timeline of_samples = timeline_new(start);
    vector_each (sample, &profile->samples)
        timeline_add(&of_samples, sample->time, sample->entry, sample->weight,
                     profile->measure != MEASURE_MOMENTS);
    const struct timeline *timeline = profile->keeps_times ? &of_samples : &profile->timeline;
    vector_each (cell, &timeline->cells)
        add_row(rows, profile, *cell);
    for (uint32_t id = 0; !timeline->step && id < profile->entries.count; id++) {
        const struct profile_entry *entry = &profile->entries.items[id];
        add_row(rows, profile, (struct timeline_cell){id, 0, entry->count, entry->weight});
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

static void put_rows(struct buffer *out, const row_list *rows, uint64_t unit) {
    buffer_append_uleb128(out, rows->count);
    for (int column = 0; column < COLUMN_COUNT; column++) {
        uint64_t last = 0;
        vector_each (row, rows) {
            uint64_t value = row->values[column];
            buffer_append_uleb128(out, column == STACK    ? value - last
                                       : column == WEIGHT ? value / unit
                                                          : value);
            last = value;
        }
    }
}

struct error *profile_pack(const struct profile *profile, uint64_t start, bool is_off_cpu,
                           struct buffer *out) {
    SCOPED(buffer_free) struct buffer plain = {0};
    row_list rows = {0};
    buffer_append_uleb128(&plain, list_rows(&rows, profile, start));
    SCOPED(activities_free) struct activities activities = activities_of(profile);
    vector_each (row, &rows) {
        struct profile_entry entry = {.thread = (uint32_t)row->values[THREAD],
                                      .stack = (uint32_t)row->values[STACK]};
        row->values[ACTIVITY] = activity_of_entry(&activities, &entry, is_off_cpu);
    }
    vector_sort(&rows, in_column_order);
    uint64_t unit = common_unit(&rows);
    buffer_append_uleb128(&plain, unit);
    put_names(&plain, &activities);
    put_stacks(&plain, profile);
    put_rows(&plain, &rows, unit);
    buffer_append_uleb128(&plain, activities.runtime_may_be_gc);
    vector_free(&rows);

    SCOPED(buffer_free) struct buffer packed = {0};
    TRY(compress_append(&packed, COMPRESS_ZLIB, &plain));
    size_t size = BASE64_ENCODE_RAW_LENGTH(packed.size);
    base64_encode_raw(buffer_reserve(out, size), packed.size, (const uint8_t *)packed.bytes);
    out->size += size;
    return NULL;
}

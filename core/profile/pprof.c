#include "profile/pprof.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/compress.h"
#include "base/io.h"
#include "base/memory.h"
#include "profile/dictionary.h"
#include "profile/protobuf.h"

// A gzip file is a series of members, so a large profile need not be held whole.
enum {
    MEMBER_SIZE = 4 << 20
};

// The numbers in profile.proto, as MESSAGE_FIELD.
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_TIME_NANOS = 9,
    PROFILE_DURATION_NANOS = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    SAMPLE_LOCATION_ID = 1,
    SAMPLE_VALUE = 2,
    SAMPLE_LABEL = 3,
    LABEL_KEY = 1,
    LABEL_STR = 2,
};

static const struct dictionary_layout layout = {
    .mappings = 3,
    .locations = 4,
    .functions = 5,
    .strings = 6,
    .id = 1,
    .mapping_file = 5,
    .mapping_has_functions = 7,
    .function_name = 2,
    .function_file = 4,
    .location_mapping = 2,
    .location_line = 4,
};

struct writer {
    struct dictionary tables;   // its output is the whole profile
    struct buffer sample, part; // the second is nested in the first
    struct id_map string_of_id; // the string's number plus 1
    struct id_map series_of_pid;
};

static void writer_free(struct writer *writer) {
    dictionary_free(&writer->tables);
    buffer_free(&writer->sample);
    buffer_free(&writer->part);
    id_map_free(&writer->string_of_id);
    id_map_free(&writer->series_of_pid);
}

void description_map_series(const struct description *description, struct id_map *series_of_pid) {
    for (size_t index = 0; index < description->series_count; index++) {
        const struct series *series = &description->series[index];
        for (size_t each = 0; each < series->pid_count; each++)
            id_map_set(series_of_pid, series->pids[each], index + 1);
    }
}

static void writer_start(struct writer *writer, const struct profile *profile,
                         const struct description *description) {
    struct dictionary *tables = &writer->tables;
    struct buffer *out = &tables->out;
    tables->layout = &layout;
    tables->profile = profile;
    dictionary_start(tables);
    dictionary_put_type(tables, out, PROFILE_SAMPLE_TYPE, "samples", "count");
    dictionary_put_type(tables, out, PROFILE_SAMPLE_TYPE, description->type, description->unit);
    if (description->period_type)
        dictionary_put_type(tables, out, PROFILE_PERIOD_TYPE, description->period_type,
                            description->period_unit);
    put_number(out, PROFILE_PERIOD, description->period);
    put_number(out, PROFILE_TIME_NANOS, description->start);
    put_number(out, PROFILE_DURATION_NANOS, description->duration);
    if (description->comment)
        put_number(out, PROFILE_COMMENT, dictionary_add_string(tables, description->comment));
    if (description->program) // the first mapping stands for it
        dictionary_add_mapping(tables, description->program);
}

static void begin_sample(struct writer *writer, uint32_t stack, uint64_t count, uint64_t weight) {
    dictionary_pack_stack(&writer->tables, stack, &writer->part);
    put_nested(&writer->sample, SAMPLE_LOCATION_ID, &writer->part);
    buffer_append_uleb128(&writer->part, count);
    buffer_append_uleb128(&writer->part, weight);
    put_nested(&writer->sample, SAMPLE_VALUE, &writer->part);
}

static void put_label(struct writer *writer, const char *key, uint32_t value) {
    put_number(&writer->part, LABEL_KEY, dictionary_add_string(&writer->tables, key));
    put_number(&writer->part, LABEL_STR, value);
    put_nested(&writer->sample, SAMPLE_LABEL, &writer->part);
}

static void put_text_label(struct writer *writer, const char *key, const char *value) {
    put_label(writer, key, dictionary_add_string(&writer->tables, value));
}

// As text, because pprof takes a numeric label for a size, and rounds it.
static void put_id_label(struct writer *writer, const char *key, uint32_t id) {
    uint64_t known = id_map_get(&writer->string_of_id, id);
    if (!known) {
        char digits[16];
        int size = snprintf(digits, sizeof digits, "%" PRIu32, id);
        known = dictionary_add_bytes(&writer->tables, digits, (size_t)size) + 1;
        id_map_set(&writer->string_of_id, id, known);
    }
    put_label(writer, key, (uint32_t)known - 1);
}

static void put_labels(struct writer *writer, const struct description *description,
                       const struct profile_entry *entry) {
    const struct profile *profile = writer->tables.profile;
    const struct profile_thread *thread = profile_thread(profile, entry->thread);
    put_text_label(writer, "thread", thread->name);
    put_id_label(writer, "tid", thread->tid);
    put_id_label(writer, "pid", thread->pid);
    const char *includes = profile_leaf(profile, entry->stack)->includes;
    if (*includes)
        put_text_label(writer, "includes_inlined", includes);
    uint64_t number = id_map_get(&writer->series_of_pid, thread->pid);
    if (!number)
        return;
    const struct series *series = &description->series[number - 1];
    for (size_t index = 0; index < series->label_count; index++)
        put_text_label(writer, series->labels[2 * index], series->labels[2 * index + 1]);
}

// Compresses and writes what there is, if that is at least `least` bytes.
static struct error *write_member(struct buffer *plain, size_t least, int fd) {
    if (plain->size < least)
        return NULL;
    SCOPED(buffer_free) struct buffer packed = {0};
    TRY(compress_append(&packed, COMPRESS_GZIP, plain));
    plain->size = 0;
    return io_flush(fd, &packed);
}

struct error *profile_write_pprof(const struct profile *profile,
                                  const struct description *description, int fd) {
    SCOPED(writer_free) struct writer writer = {0};
    writer_start(&writer, profile, description);
    description_map_series(description, &writer.series_of_pid);
    vector_each (entry, &profile->entries) {
        begin_sample(&writer, entry->stack, entry->count, entry->weight);
        put_labels(&writer, description, entry);
        put_nested(&writer.tables.out, PROFILE_SAMPLE, &writer.sample);
        TRY(write_member(&writer.tables.out, MEMBER_SIZE, fd));
    }
    return write_member(&writer.tables.out, 1, fd);
}

struct error *pprof_append_samples(struct buffer *out, const struct profile *profile,
                                   const struct description *description,
                                   const struct series_sample *samples, size_t count) {
    SCOPED(writer_free) struct writer writer = {0};
    writer_start(&writer, profile, description);
    for (size_t index = 0; index < count; index++) {
        begin_sample(&writer, samples[index].stack, samples[index].count, samples[index].weight);
        put_nested(&writer.tables.out, PROFILE_SAMPLE, &writer.sample);
    }
    return compress_append(out, COMPRESS_GZIP, &writer.tables.out);
}

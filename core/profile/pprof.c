#include "profile/pprof.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/compress.h"
#include "base/id_map.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"

// A gzip file is a series of members, so a large profile need not be held whole.
enum {
    MEMBER_SIZE = 4 << 20
};

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
};

// The numbers in profile.proto, as MESSAGE_FIELD.
enum field {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING_TABLE = 6,
    PROFILE_TIME_NANOS = 9,
    PROFILE_DURATION_NANOS = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    VALUE_TYPE_TYPE = 1,
    VALUE_TYPE_UNIT = 2,
    SAMPLE_LOCATION_ID = 1,
    SAMPLE_VALUE = 2,
    SAMPLE_LABEL = 3,
    LABEL_KEY = 1,
    LABEL_STR = 2,
    MAPPING_ID = 1,
    MAPPING_FILENAME = 5,
    MAPPING_HAS_FUNCTIONS = 7,
    LOCATION_ID = 1,
    LOCATION_MAPPING_ID = 2,
    LOCATION_LINE = 4,
    LINE_FUNCTION_ID = 1,
    LINE_LINE = 2,
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILENAME = 4,
};

struct writer {
    int fd;
    struct interner strings, mappings, functions;
    struct id_map string_at, string_of_id; // the index plus 1, by a text's address or a number
    struct buffer profile, message, part;  // each is nested in the one before
    struct buffer text;
};

static void writer_free(struct writer *writer) {
    interner_free(&writer->strings);
    interner_free(&writer->mappings);
    interner_free(&writer->functions);
    id_map_free(&writer->string_at);
    id_map_free(&writer->string_of_id);
    buffer_free(&writer->profile);
    buffer_free(&writer->message);
    buffer_free(&writer->part);
    buffer_free(&writer->text);
}

static void put_number(struct buffer *out, enum field field, uint64_t value) {
    if (!value) // the default
        return;
    buffer_append_uleb128(out, field << 3 | WIRE_VARINT);
    buffer_append_uleb128(out, value);
}

static void put_bytes(struct buffer *out, enum field field, const char *bytes, size_t size) {
    buffer_append_uleb128(out, field << 3 | WIRE_BYTES);
    buffer_append_uleb128(out, size);
    buffer_append(out, bytes, size);
}

// Empties `inner`.
static void put_nested(struct buffer *out, enum field field, struct buffer *inner) {
    put_bytes(out, field, buffer_text(inner), inner->size);
    inner->size = 0;
}

// Protobuf's strings must be UTF-8, and pprof prints them as they are.
static uint32_t add_bytes(struct writer *writer, const char *bytes, size_t size) {
    writer->text.size = 0;
    text_append_printable(&writer->text, bytes, size);
    size_t known = writer->strings.entries.count;
    uint32_t index = interner_add_text(&writer->strings, buffer_text(&writer->text));
    if (index == known)
        put_nested(&writer->profile, PROFILE_STRING_TABLE, &writer->text);
    return index;
}

// `text` must stay as it is, and where it is, while the writer lives.
static uint32_t add_string(struct writer *writer, const char *text) {
    uint64_t known = id_map_get(&writer->string_at, (uintptr_t)text);
    if (!known) {
        known = add_bytes(writer, text, strlen(text)) + 1;
        id_map_set(&writer->string_at, (uintptr_t)text, known);
    }
    return (uint32_t)known - 1;
}

static void put_value_type(struct writer *writer, enum field field, const char *type,
                           const char *unit) {
    put_number(&writer->message, VALUE_TYPE_TYPE, add_string(writer, type));
    put_number(&writer->message, VALUE_TYPE_UNIT, add_string(writer, unit));
    put_nested(&writer->profile, field, &writer->message);
}

static uint32_t add_mapping(struct writer *writer, const char *module) {
    size_t known = writer->mappings.entries.count;
    uint32_t id = interner_add_text(&writer->mappings, module) + 1;
    if (id > known) {
        put_number(&writer->message, MAPPING_ID, id);
        // pprof would join a mapping without a name to its neighbour.
        put_number(&writer->message, MAPPING_FILENAME,
                   add_string(writer, *module ? module : "[no module]"));
        put_number(&writer->message, MAPPING_HAS_FUNCTIONS, true);
        put_nested(&writer->profile, PROFILE_MAPPING, &writer->message);
    }
    return id;
}

// Here a line has a field of its own, so "name:line" is the function "name". In a script's
// "name file.js:line", though, the line is what tells functions apart.
static size_t size_without_line(const char *name, const struct profile_frame *frame) {
    char suffix[16] = "";
    if (frame->line)
        (void)snprintf(suffix, sizeof suffix, ":%" PRIu32, frame->line);
    if (!frame->line || !text_ends_with(name, suffix))
        return strlen(name);
    const char *file = text_base_name(frame->file);
    size_t size = strlen(name) - strlen(suffix), file_size = strlen(file);
    bool follows_file =
        file_size && size >= file_size && memcmp(name + size - file_size, file, file_size) == 0;
    return follows_file ? strlen(name) : size;
}

// There is no system name, since pprof would then cut parameters off the name.
static uint32_t add_function(struct writer *writer, const char *name,
                             const struct profile_frame *frame) {
    struct {
        uint32_t name, file;
    } key;
    key.name = add_bytes(writer, name, size_without_line(name, frame));
    key.file = add_string(writer, frame->file);
    size_t known = writer->functions.entries.count;
    uint32_t id = interner_add(&writer->functions, &key, sizeof key) + 1;
    if (id > known) {
        put_number(&writer->message, FUNCTION_ID, id);
        put_number(&writer->message, FUNCTION_NAME, key.name);
        put_number(&writer->message, FUNCTION_FILENAME, key.file);
        put_nested(&writer->profile, PROFILE_FUNCTION, &writer->message);
    }
    return id;
}

static void put_location(struct writer *writer, const struct profile *profile, uint32_t id) {
    const struct profile_frame *frame = profile_frame(profile, id);
    const struct profile_function *function = profile_function(profile, frame->function);
    uint32_t mapping = add_mapping(writer, function->module);
    put_number(&writer->part, LINE_FUNCTION_ID, add_function(writer, function->name, frame));
    put_number(&writer->part, LINE_LINE, frame->line);
    put_number(&writer->message, LOCATION_ID, id + 1);
    put_number(&writer->message, LOCATION_MAPPING_ID, mapping);
    put_nested(&writer->message, LOCATION_LINE, &writer->part);
    put_nested(&writer->profile, PROFILE_LOCATION, &writer->message);
}

static void put_label(struct writer *writer, const char *key, uint32_t value) {
    put_number(&writer->part, LABEL_KEY, add_string(writer, key));
    put_number(&writer->part, LABEL_STR, value);
    put_nested(&writer->message, SAMPLE_LABEL, &writer->part);
}

// As text, because pprof takes a numeric label for a size, and rounds it.
static void put_id_label(struct writer *writer, const char *key, uint32_t id) {
    uint64_t known = id_map_get(&writer->string_of_id, id);
    if (!known) {
        char digits[16];
        int size = snprintf(digits, sizeof digits, "%" PRIu32, id);
        known = add_bytes(writer, digits, (size_t)size) + 1;
        id_map_set(&writer->string_of_id, id, known);
    }
    put_label(writer, key, (uint32_t)known - 1);
}

static void put_sample(struct writer *writer, const struct profile *profile,
                       const struct pprof_description *description,
                       const struct profile_entry *entry) {
    for (uint32_t stack = entry->stack; stack; stack = profile_caller(profile, stack))
        buffer_append_uleb128(&writer->part, profile->tree.stacks.items[stack].frame + 1);
    put_nested(&writer->message, SAMPLE_LOCATION_ID, &writer->part);
    buffer_append_uleb128(&writer->part, entry->count);
    buffer_append_uleb128(&writer->part, entry->weight);
    put_nested(&writer->message, SAMPLE_VALUE, &writer->part);

    const struct profile_thread *thread = profile_thread(profile, entry->thread);
    put_label(writer, "thread", add_string(writer, thread->name));
    put_id_label(writer, "tid", thread->tid);
    put_id_label(writer, "pid", thread->pid);
    const char *includes = profile_leaf(profile, entry->stack)->includes;
    if (*includes)
        put_label(writer, "includes_inlined", add_string(writer, includes));
    for (size_t index = 0; index < description->label_count; index++) {
        const struct pprof_label *label = &description->labels[index];
        if (!label->pid || label->pid == thread->pid)
            put_label(writer, label->key, add_string(writer, label->value));
    }
    put_nested(&writer->profile, PROFILE_SAMPLE, &writer->message);
}

static void put_header(struct writer *writer, const struct pprof_description *description) {
    add_string(writer, ""); // must be the first
    put_value_type(writer, PROFILE_SAMPLE_TYPE, "samples", "count");
    put_value_type(writer, PROFILE_SAMPLE_TYPE, description->type, description->unit);
    put_value_type(writer, PROFILE_PERIOD_TYPE, description->type, description->unit);
    put_number(&writer->profile, PROFILE_PERIOD, description->period);
    put_number(&writer->profile, PROFILE_TIME_NANOS, description->start);
    put_number(&writer->profile, PROFILE_DURATION_NANOS, description->duration);
    if (description->comment)
        put_number(&writer->profile, PROFILE_COMMENT, add_string(writer, description->comment));
    if (description->program) // the first mapping stands for it
        add_mapping(writer, description->program);
}

// Compresses and writes what there is, if that is at least `least` bytes.
static struct error *write_member(struct writer *writer, size_t least) {
    if (writer->profile.size < least)
        return NULL;
    SCOPED(buffer_free) struct buffer packed = {0};
    TRY(compress_append(&packed, COMPRESS_GZIP, &writer->profile));
    writer->profile.size = 0;
    return io_flush(writer->fd, &packed);
}

struct error *profile_write_pprof(const struct profile *profile,
                                  const struct pprof_description *description, int fd) {
    SCOPED(writer_free) struct writer writer = {.fd = fd};
    put_header(&writer, description);
    for (uint32_t id = 0; id < profile->frames.entries.count; id++) {
        put_location(&writer, profile, id);
        TRY(write_member(&writer, MEMBER_SIZE));
    }
    vector_each (entry, &profile->entries) {
        put_sample(&writer, profile, description, entry);
        TRY(write_member(&writer, MEMBER_SIZE));
    }
    return write_member(&writer, 1);
}

#include "profile/dictionary.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "profile/protobuf.h"

enum {
    VALUE_TYPE_TYPE = 1,
    VALUE_TYPE_UNIT = 2,
    LINE_FUNCTION = 1,
    LINE_LINE = 2,
};

void dictionary_start(struct dictionary *dictionary) {
    const struct dictionary_layout *layout = dictionary->layout;
    dictionary->location_of_frame =
        xcalloc(dictionary->profile->frames.entries.count + 1, sizeof(uint32_t));
    dictionary_add_string(dictionary, "");
    if (!layout->id) { // entries are then numbered by position, and entry 0 must be empty
        put_bytes(&dictionary->out, layout->mappings, "", 0);
        put_bytes(&dictionary->out, layout->functions, "", 0);
        put_bytes(&dictionary->out, layout->locations, "", 0);
    }
}

void dictionary_free(struct dictionary *dictionary) {
    buffer_free(&dictionary->out);
    interner_free(&dictionary->strings);
    interner_free(&dictionary->mappings);
    interner_free(&dictionary->functions);
    interner_free(&dictionary->locations);
    id_map_free(&dictionary->string_at);
    free(dictionary->location_of_frame);
    buffer_free(&dictionary->message);
    buffer_free(&dictionary->part);
    buffer_free(&dictionary->text);
}

// Protobuf's strings must be UTF-8, and pprof prints them as they are.
uint32_t dictionary_add_bytes(struct dictionary *dictionary, const char *bytes, size_t size) {
    dictionary->text.size = 0;
    text_append_printable(&dictionary->text, bytes, size);
    size_t known = dictionary->strings.entries.count;
    uint32_t index = interner_add_text(&dictionary->strings, buffer_text(&dictionary->text));
    if (index == known)
        put_nested(&dictionary->out, dictionary->layout->strings, &dictionary->text);
    return index;
}

uint32_t dictionary_add_string(struct dictionary *dictionary, const char *text) {
    uint64_t known = id_map_get(&dictionary->string_at, (uintptr_t)text);
    if (!known) {
        known = dictionary_add_bytes(dictionary, text, strlen(text)) + 1;
        id_map_set(&dictionary->string_at, (uintptr_t)text, known);
    }
    return (uint32_t)known - 1;
}

// Moves `message` to a table.
static void put_entry(struct dictionary *dictionary, unsigned table, uint32_t id) {
    if (dictionary->layout->id)
        put_number(&dictionary->message, dictionary->layout->id, id);
    put_nested(&dictionary->out, table, &dictionary->message);
}

uint32_t dictionary_add_mapping(struct dictionary *dictionary, const char *module) {
    const struct dictionary_layout *layout = dictionary->layout;
    size_t known = dictionary->mappings.entries.count;
    uint32_t id = interner_add_text(&dictionary->mappings, module) + 1;
    if (id > known) {
        // pprof would join a mapping without a name to its neighbour.
        put_number(&dictionary->message, layout->mapping_file,
                   dictionary_add_string(dictionary, *module ? module : "[no module]"));
        if (layout->mapping_has_functions)
            put_number(&dictionary->message, layout->mapping_has_functions, true);
        put_entry(dictionary, layout->mappings, id);
    }
    return id;
}

// The length of a name without its ":line", since these formats have a field for the line. A
// script's "name file.js:line" keeps its line, which distinguishes one function from another.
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
static uint32_t add_function(struct dictionary *dictionary, const char *name,
                             const struct profile_frame *frame) {
    struct {
        uint32_t name, file;
    } key;
    key.name = dictionary_add_bytes(dictionary, name, size_without_line(name, frame));
    key.file = dictionary_add_string(dictionary, frame->file);
    size_t known = dictionary->functions.entries.count;
    uint32_t id = interner_add(&dictionary->functions, &key, sizeof key) + 1;
    if (id > known) {
        put_number(&dictionary->message, dictionary->layout->function_name, key.name);
        put_number(&dictionary->message, dictionary->layout->function_file, key.file);
        put_entry(dictionary, dictionary->layout->functions, id);
    }
    return id;
}

static uint32_t add_location(struct dictionary *dictionary, const struct profile_frame *frame) {
    const struct profile_function *function =
        profile_function(dictionary->profile, frame->function);
    struct {
        uint32_t mapping, function, line;
    } key;
    key.mapping = dictionary_add_mapping(dictionary, function->module);
    key.function = add_function(dictionary, function->name, frame);
    key.line = frame->line;
    size_t known = dictionary->locations.entries.count;
    uint32_t id = interner_add(&dictionary->locations, &key, sizeof key) + 1;
    if (id > known) {
        put_number(&dictionary->part, LINE_FUNCTION, key.function);
        put_number(&dictionary->part, LINE_LINE, key.line);
        put_number(&dictionary->message, dictionary->layout->location_mapping, key.mapping);
        put_nested(&dictionary->message, dictionary->layout->location_line, &dictionary->part);
        put_entry(dictionary, dictionary->layout->locations, id);
    }
    return id;
}

void dictionary_pack_stack(struct dictionary *dictionary, uint32_t stack, struct buffer *out) {
    const struct profile *profile = dictionary->profile;
    for (; stack; stack = profile_caller(profile, stack)) {
        uint32_t frame = profile->tree.stacks.items[stack].frame;
        uint32_t *location = &dictionary->location_of_frame[frame];
        if (!*location)
            *location = add_location(dictionary, profile_frame(profile, frame));
        buffer_append_uleb128(out, *location);
    }
}

void dictionary_put_type(struct dictionary *dictionary, struct buffer *out, unsigned field,
                         const char *type, const char *unit) {
    put_number(&dictionary->message, VALUE_TYPE_TYPE, dictionary_add_string(dictionary, type));
    put_number(&dictionary->message, VALUE_TYPE_UNIT, dictionary_add_string(dictionary, unit));
    put_nested(out, field, &dictionary->message);
}

// The tables of strings, mappings, functions and locations, which pprof and OTLP both have. Each
// entry is written when it is first used. Strings are numbered from 0, and the others from 1.
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

// The numbers of the fields in which the formats differ. 0 is a field that the format lacks.
struct dictionary_layout {
    unsigned strings, mappings, functions, locations;
    unsigned id; // in the last three
    unsigned mapping_file, mapping_has_functions;
    unsigned function_name, function_file;
    unsigned location_mapping, location_line;
};

// Set the first two members, and call dictionary_start.
struct dictionary {
    const struct dictionary_layout *layout;
    const struct profile *profile;
    struct buffer out; // the message that has the tables, to which the caller may add
    struct interner strings, mappings, functions, locations;
    struct id_map string_at; // the number plus 1, by the text's address
    uint32_t *location_of_frame;
    struct buffer message, part, text;
};

void dictionary_start(struct dictionary *dictionary);
void dictionary_free(struct dictionary *dictionary);

uint32_t dictionary_add_bytes(struct dictionary *dictionary, const char *bytes, size_t size);
// `text` must stay as it is, and where it is, while the dictionary lives.
uint32_t dictionary_add_string(struct dictionary *dictionary, const char *text);
uint32_t dictionary_add_mapping(struct dictionary *dictionary, const char *module);

// Appends the numbers of a stack's locations, innermost first, as a packed field holds them.
void dictionary_pack_stack(struct dictionary *dictionary, uint32_t stack, struct buffer *out);
// Writes a ValueType, which is the same in both formats.
void dictionary_put_type(struct dictionary *dictionary, struct buffer *out, unsigned field,
                         const char *type, const char *unit);

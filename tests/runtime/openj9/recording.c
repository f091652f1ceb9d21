#include "recording.h"

#include <stdio.h>

#include "base/clock.h"
#include "layout_fields.h"
#include "runtime/snapshot.h"

uint8_t *j9_recording_line(struct j9_recording *recording, uint64_t address) {
    address -= address % MEMORY_LINE;
    if (!id_map_get(&recording->lines, address))
        id_map_set_pointer(&recording->lines, address, xcalloc(1, MEMORY_LINE));
    return id_map_get_pointer(&recording->lines, address);
}

static bool read_memory(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    struct j9_recording *recording = (struct j9_recording *)remote;
    for (size_t done = 0, count; done < size; done += count) {
        size_t offset = (address + done) % MEMORY_LINE;
        uint64_t start = address + done - offset;
        uint8_t fresh[MEMORY_LINE], *line = id_map_get_pointer(&recording->lines, start);
        if (!line && recording->source &&
            remote_read(recording->source, start, fresh, sizeof fresh))
            line = memcpy(j9_recording_line(recording, start), fresh, sizeof fresh);
        if (!line)
            return false;
        count = size - done < MEMORY_LINE - offset ? size - done : MEMORY_LINE - offset;
        memcpy((char *)bytes + done, line + offset, count);
        uint64_t bits = UINT64_MAX >> (MEMORY_LINE - count) << offset;
        if (recording->source)
            id_map_set(&recording->used, start, id_map_get(&recording->used, start) | bits);
    }
    return true;
}

struct j9_recording j9_recording_new(void) {
    return (struct j9_recording){.memory.read = read_memory};
}

void j9_recording_free(struct j9_recording *recording) {
    id_map_each (slot, &recording->lines)
        free(slot->pointer);
    id_map_free(&recording->lines);
    id_map_free(&recording->used);
    vector_each (sample, &recording->samples) {
        buffer_free(&sample->stack);
        buffer_free(&sample->snapshot);
    }
    vector_free(&recording->samples);
    vector_free(&recording->regions);
}

struct parser {
    struct j9_recording *recording;
    char *rest;           // of the line
    struct id_map stacks; // address -> the word that the latest sample had there
    struct id_map pieces; // the same for snapshots
};

static const char *next_word(struct parser *parser) {
    const char *word = strtok_r(NULL, " \r\n", &parser->rest);
    assert_true(word && strlen(word) <= LONGEST_WORD);
    return word;
}

static uint64_t next_number(struct parser *parser) {
    char *end;
    uint64_t number = strtoull(next_word(parser), &end, 16);
    assert_int_equal(*end, '\0');
    return number;
}

static void parse_layout(struct parser *parser) {
    const char *member = next_word(parser);
    for (size_t index = 0; index < COUNT_OF(LAYOUT_FIELDS); index++)
        if (strcmp(member, LAYOUT_FIELDS[index].member) == 0)
            *layout_number(&parser->recording->layout, &LAYOUT_FIELDS[index]) =
                (uint32_t)next_number(parser);
}

static void parse_words(struct parser *parser, size_t count) {
    for (uint64_t address = next_number(parser); count--; address += WORD) {
        uint64_t word = next_number(parser);
        memcpy(j9_recording_line(parser->recording, address) + address % MEMORY_LINE, &word, WORD);
    }
}

static void parse_frame(struct parser *parser, struct frame *frame) {
    frame->interrupted = next_number(parser);
    for (int number = 0; number < REGISTER_COUNT; number++)
        frame->registers[number] = next_number(parser);
}

// Appends the words of a copy. The rest of the line has those that have changed.
static void parse_copy(struct parser *parser, struct id_map *latest, uint64_t start, uint64_t size,
                       struct buffer *bytes) {
    uint64_t at = start;
    for (const char *word; (word = strtok_r(NULL, " \r\n", &parser->rest));) {
        if (*word == '@') {
            at = start + strtoull(word + 1, NULL, 16);
            continue;
        }
        id_map_set(latest, at, strtoull(word, NULL, 16));
        at += WORD;
    }
    for (at = start; at < start + size; at += WORD)
        buffer_append(bytes, &(uint64_t){id_map_get(latest, at)}, WORD);
}

static void parse_part_of_sample(struct parser *parser, const char *kind) {
    assert_true(parser->recording->samples.count > 0);
    struct j9_sample *sample =
        &parser->recording->samples.items[parser->recording->samples.count - 1];
    if (strcmp(kind, "sampled") == 0) {
        parse_frame(parser, &sample->sampled);
        sample->frame = sample->sampled;
    } else if (strcmp(kind, "frame") == 0) {
        parse_frame(parser, &sample->frame);
    } else if (strcmp(kind, "stack") == 0) {
        uint64_t size = next_number(parser);
        parse_copy(parser, &parser->stacks, frame_sp(&sample->sampled), size, &sample->stack);
    } else {
        assert_string_equal(kind, "piece");
        struct copier_piece piece = {.address = next_number(parser)};
        piece.size = (uint32_t)next_number(parser);
        buffer_append(&sample->snapshot, &piece, sizeof piece);
        parse_copy(parser, &parser->pieces, piece.address, piece.size, &sample->snapshot);
    }
}

static void parse_line(struct parser *parser, const char *kind) {
    struct j9_recording *recording = parser->recording;
    if (strcmp(kind, "vm") == 0) {
        recording->vm = next_number(parser);
    } else if (strcmp(kind, "layout") == 0) {
        parse_layout(parser);
    } else if (strcmp(kind, "code") == 0) {
        struct j9_region region = {.start = next_number(parser)};
        region.end = next_number(parser);
        (void)snprintf(region.file, sizeof region.file, "%s", next_word(parser));
        vector_push(&recording->regions, region);
    } else if (strcmp(kind, "memory") == 0) {
        parse_words(parser, MEMORY_LINE / WORD);
    } else if (strcmp(kind, "returns") == 0) {
        parse_words(parser, J9_RETURN_POINTS);
    } else if (strcmp(kind, "sample") == 0) {
        struct j9_sample sample = {0};
        (void)snprintf(sample.thread, sizeof sample.thread, "%s", next_word(parser));
        sample.place = (enum j9_place)next_number(parser);
        sample.native_frames = next_number(parser);
        vector_push(&recording->samples, sample);
    } else {
        parse_part_of_sample(parser, kind);
    }
}

struct j9_recording j9_recording_load(const char *path) {
    if (HAS_LINK_REGISTER)
        skip(); // it is of x86-64
    struct j9_recording recording = j9_recording_new();
    struct parser parser = {.recording = &recording};
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        const char *kind = strtok_r(line, " \r\n", &parser.rest);
        if (kind && *kind != '#')
            parse_line(&parser, kind);
    }
    free(line);
    (void)fclose(file);
    id_map_free(&parser.stacks);
    id_map_free(&parser.pieces);
    return recording;
}

const struct j9_region *j9_recording_region(const struct j9_recording *recording,
                                            uint64_t address) {
    vector_each (region, &recording->regions)
        if (address >= region->start && address < region->end)
            return region;
    return NULL;
}

// The walker asks only whether there is a file, so any pointer stands in for its image.
static bool find_code(void *recording, uint64_t address, struct code_region *found) {
    const struct j9_region *region = j9_recording_region(recording, address);
    if (region)
        *found = (struct code_region){region->start, region->end,
                                      *region->file == '-' ? NULL : recording, 0, region->file};
    return region != NULL;
}

void j9_recording_replay(struct j9_recording *recording, bool has_snapshots, j9_visitor *visit,
                         void *context) {
    struct remote *memory = &recording->memory;
    struct j9_vm *vm = j9_vm_open(recording->vm, &recording->layout, memory, memory, true);
    j9_vm_begin_batch(vm);
    vector_each (sample, &recording->samples) {
        struct snapshot instant =
            snapshot_over((const uint8_t *)sample->snapshot.bytes, sample->snapshot.size);
        struct walk walk = {.find_code = find_code,
                            .context = recording,
                            .memory = memory,
                            .instant = has_snapshots ? &instant.remote : NULL,
                            .time = clock_now(),
                            .stack = {(const uint8_t *)sample->stack.bytes,
                                      frame_sp(&sample->sampled), sample->stack.size, false, 0},
                            .frame = sample->frame};
        while (walk.frames.count < sample->native_frames)
            vector_push(&walk.frames, (struct walked_frame){.address = frame_pc(&sample->sampled)});
        // The native unwinder has asked this on its way.
        j9_vm_look_for_code(vm);
        if (!j9_walk_java(vm, &walk, sample->place, &sample->sampled))
            walk.has_gap = !walk_break(&walk, "[left to the native unwinder]");
        if (visit)
            visit(context, sample, &walk);
        vector_free(&walk.frames);
    }
    j9_vm_close(vm);
}

#include "profile/folded.h"

#include <inttypes.h>

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"

enum {
    WRITE_SIZE = 64 * 1024
};

struct line {
    uint32_t thread_label, labels;
    uint64_t count;
};

// Stacks that differ only in what this format cannot show must become one line.
struct folding {
    struct interner *labels; // the profile's texts, as most names serve as they are
    uint32_t *label_of;      // by frame
    struct stack_tree tree;  // with one frame for each label, unless no two share one
    const struct profile_stack *stacks;
    VECTOR(struct line) lines;
    struct id_index line_index;
    VECTOR(uint32_t) path;
    struct buffer text;
    uint64_t unit;
};

static void folding_free(struct folding *folding) {
    free(folding->label_of);
    stack_tree_free(&folding->tree);
    vector_free(&folding->lines);
    id_index_free(&folding->line_index);
    vector_free(&folding->path);
    buffer_free(&folding->text);
}

static uint32_t add_label(struct folding *folding, const char *name) {
    struct buffer *text = &folding->text;
    text->size = 0;
    text_append_printable(text, name, strlen(name));
    for (char *at = buffer_text(text); (at = strchr(at, ';'));)
        *at = ':';
    return interner_add(folding->labels, text->bytes, text->size);
}

static uint64_t key_of_line(const void *lines, uint32_t number) {
    const struct line *line = (const struct line *)lines + number;
    return id_pair(line->thread_label, line->labels);
}

static void add_line(struct folding *folding, struct line line) {
    struct keyed_items lines = {folding->lines.items, key_of_line};
    uint32_t unused = (uint32_t)folding->lines.count;
    uint32_t number = id_index_add(&folding->line_index, lines, key_of_line(&line, 0), unused);
    if (number < unused)
        folding->lines.items[number].count += line.count;
    else
        vector_push(&folding->lines, line);
}

static void fold(struct folding *folding, const struct profile *profile) {
    size_t frame_count = profile->frames.entries.count;
    uint32_t *label_of = folding->label_of = xcalloc(frame_count, sizeof(uint32_t));
    for (uint32_t id = 0; id < frame_count; id++) {
        const struct profile_frame *frame = profile_frame(profile, id);
        label_of[id] = add_label(folding, profile_function(profile, frame->function)->name);
    }
    SCOPED_FREE uint32_t *frame_of = xcalloc(folding->labels->entries.count, sizeof(uint32_t));
    for (uint32_t id = 0; id < frame_count; id++)
        frame_of[label_of[id]] = id;
    bool shares_labels = false;
    for (uint32_t id = 0; id < frame_count; id++)
        shares_labels |= frame_of[label_of[id]] != id;

    SCOPED_FREE uint32_t *labels_of = NULL;
    folding->stacks = profile->tree.stacks.items;
    if (shares_labels) {
        // A stack always has a higher number than its caller.
        labels_of = xcalloc(profile->tree.stacks.count, sizeof(uint32_t));
        for (size_t id = 1; id < profile->tree.stacks.count; id++) {
            struct profile_stack stack = profile->tree.stacks.items[id];
            labels_of[id] = stack_tree_extend(&folding->tree, labels_of[stack.caller],
                                              frame_of[label_of[stack.frame]]);
        }
        folding->stacks = folding->tree.stacks.items;
    }
    size_t thread_count = profile->threads.entries.count;
    SCOPED_FREE uint32_t *thread_label_of = xcalloc(thread_count, sizeof(uint32_t));
    for (uint32_t id = 0; id < thread_count; id++)
        thread_label_of[id] = add_label(folding, profile_thread(profile, id)->name);
    vector_each (entry, &profile->entries) {
        uint32_t thread = thread_label_of[entry->thread];
        uint64_t amount = folding->unit ? entry->weight : entry->count;
        uint32_t labels = labels_of ? labels_of[entry->stack] : entry->stack;
        add_line(folding, (struct line){thread, labels, amount});
    }
}

static void append_line(struct folding *folding, const struct line *line) {
    const struct profile_stack *stacks = folding->stacks;
    folding->path.count = 0;
    for (uint32_t stack = line->labels; stack; stack = stacks[stack].caller)
        vector_push(&folding->path, folding->label_of[stacks[stack].frame]);
    vector_push(&folding->path, line->thread_label);
    for (size_t index = folding->path.count; index-- > 0;) {
        const struct interned *label = &folding->labels->entries.items[folding->path.items[index]];
        buffer_append(&folding->text, label->bytes, label->size);
        buffer_append_char(&folding->text, index ? ';' : ' ');
    }
    uint64_t unit = folding->unit ? folding->unit : 1;
    buffer_printf(&folding->text, "%" PRIu64 "\n", (line->count + unit / 2) / unit);
}

struct error *profile_write_folded(const struct profile *profile, int fd, uint64_t unit) {
    if (!profile->entries.count)
        return NULL;
    SCOPED(folding_free)
    struct folding folding = {.labels = &profile->texts->interner, .unit = unit};
    fold(&folding, profile);
    folding.text.size = 0;
    vector_each (line, &folding.lines) {
        append_line(&folding, line);
        if (folding.text.size >= WRITE_SIZE)
            TRY(io_flush(fd, &folding.text));
    }
    return io_flush(fd, &folding.text);
}

#include "runtime/python/objects.h"

#include "base/compare.h"
#include "base/cursor.h"
#include "base/memory.h"
#include "base/text.h"
#include "symbols/jit_name.h"
#include "unwind/machine.h"
#include "unwind/reader.h"

enum {
    MOST_CHARACTERS = 1024,
    // Only so many of the first entries are looked at.
    MOST_ENTRIES = 1 << 14,
    MOST_ATTRIBUTES = 128,
    MOST_INTERPRETERS = 1024,

    // A string's state, without the bits that say whether it is interned.
    WIDTH_BITS = 7,
    COMPACT = 8,
    ASCII = 16,

    REPLACEMENT = 0xfffd,
};

bool py_string_append(const struct py_layout *layout, struct remote *memory, uint64_t string,
                      struct buffer *text) {
    struct reader reader = {memory, false};
    uint64_t fields = string + layout->header, length = read_word(&reader, fields);
    uint64_t state = read_integer(&reader, fields + 2 * WORD, sizeof(uint32_t));
    state >>= layout->is_free_threaded && layout->minor >= 14 ? 8 : 2;
    size_t width = state & WIDTH_BITS;
    if (reader.failed || !(state & COMPACT) || __builtin_popcountl(width) != 1 || length >> 32)
        return false;
    // Before 3.12, the header also had fields for a copy in wchar_t.
    uint64_t first = fields + (state & ASCII ? 24U : 40U);
    if (layout->minor < 12)
        first += state & ASCII ? 8U : 16U;

    uint8_t bytes[MOST_CHARACTERS * sizeof(uint32_t)];
    size_t count = lesser(length, MOST_CHARACTERS);
    if (!remote_read(memory, first, bytes, count * width))
        for (count = 0; count < length && count < MOST_CHARACTERS; count++)
            if (!remote_read(memory, first + count * width, bytes + count * width, width))
                break;
    for (struct cursor characters = cursor_over(bytes, count * width); characters.left;) {
        uint32_t code = (uint32_t)cursor_unsigned(&characters, width);
        if (code && code < 0x80)
            buffer_append_char(text, (char)code);
        else if (code && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff))
            text_append_code_point(text, code);
        else
            text_append_code_point(text, REPLACEMENT);
    }
    if (count < length)
        buffer_append_text(text, JIT_NAME_CUT_MARK);
    return count || !length;
}

struct objects {
    const struct py_layout *layout;
    struct remote *memory;
};

static uint64_t word_at(struct objects objects, uint64_t address) {
    return read_word(&(struct reader){objects.memory, false}, address);
}

// The entries of a dictionary. Objects of one class share their keys, and keep their values in a
// separate array.
struct table {
    uint64_t keys, values; // the first of each
    uint64_t key_step, value_step, count;
};

static struct table table_of(struct objects objects, uint64_t keys, uint64_t values) {
    uint64_t shape = word_at(objects, keys + WORD), entries, step = 3 * WORD, count;
    if (objects.layout->minor < 11) {
        uint64_t index_size = shape <= UINT8_MAX ? 1 : shape <= UINT16_MAX ? 2 : 4;
        count = word_at(objects, keys + 4 * WORD);
        entries = keys + 5 * WORD + shape * index_size;
    } else {
        count = word_at(objects, keys + 3 * WORD);
        entries = keys + 4 * WORD + (UINT64_C(1) << (shape >> 8 & 31));
        if (shape >> 16 & 0xff) // all keys are strings, which know their own hashes
            step = 2 * WORD;
    }
    struct table table = {entries + step - 2 * WORD, entries + step - WORD, step, step,
                          lesser(count, MOST_ENTRIES)};
    if (values) {
        table.values = values + (objects.layout->minor >= 13 ? WORD : 0);
        table.value_step = WORD;
    }
    return table;
}

static struct table dictionary(struct objects objects, uint64_t address) {
    uint64_t keys = address + objects.layout->header + 2 * WORD;
    return table_of(objects, word_at(objects, keys), word_at(objects, keys + WORD));
}

// From 3.11 an object has no dictionary until one is asked for.
static struct table attributes(struct objects objects, uint64_t object) {
    const struct py_layout *layout = objects.layout;
    if (layout->minor < 11)
        return dictionary(objects, word_at(objects, object + layout->header));
    uint64_t own = word_at(objects, object - (layout->is_free_threaded ? WORD : 3 * WORD));
    if (own && !(own & 1))
        return dictionary(objects, own);
    uint64_t values = object + layout->header;
    if (layout->minor == 11)
        values = word_at(objects, object - 4 * WORD);
    else if (layout->minor == 12)
        values = own + 1;
    uint64_t class = word_at(objects, object + layout->header - WORD);
    return table_of(objects, word_at(objects, class + layout->at.shared_keys), values);
}

static uint64_t look_up(struct objects objects, struct table table, const char *wanted) {
    SCOPED(buffer_free) struct buffer text = {0};
    for (uint64_t index = 0; index < table.count; index++, text.size = 0) {
        uint64_t key = word_at(objects, table.keys + index * table.key_step);
        if (word_at(objects, key + objects.layout->header) == strlen(wanted) &&
            py_string_append(objects.layout, objects.memory, key, &text) &&
            strcmp(buffer_text(&text), wanted) == 0)
            return word_at(objects, table.values + index * table.value_step);
    }
    return 0;
}

// The main interpreter is the last of the list.
static uint64_t find_threads(struct objects objects, uint64_t runtime) {
    const struct py_offsets *at = &objects.layout->at;
    uint64_t interpreter = 0, next = word_at(objects, runtime + at->first_interpreter);
    for (int count = 0; next && count < MOST_INTERPRETERS; count++) {
        interpreter = next;
        next = word_at(objects, interpreter + at->next_interpreter);
    }
    struct table modules = dictionary(objects, word_at(objects, interpreter + at->modules));
    uint64_t module = look_up(objects, modules, "threading");
    return look_up(objects, dictionary(objects, word_at(objects, module + objects.layout->header)),
                   "_active");
}

static uint64_t attribute(struct objects objects, uint64_t object, const char *name) {
    struct table table = attributes(objects, object);
    table.count = lesser(table.count, MOST_ATTRIBUTES);
    return look_up(objects, table, name);
}

static bool has_tid(struct objects objects, uint64_t thread, uint32_t tid) {
    uint64_t id = attribute(objects, thread, "_native_id");
    return id && (uint32_t)word_at(objects, id + objects.layout->header + WORD) == tid; // one digit
}

// The thread may have ended since the cached pages were read, and another may be in its place.
bool py_thread_name(const struct py_layout *layout, const struct runtime_process *process,
                    uint64_t *threads, uint32_t tid, struct buffer *name) {
    struct objects cached = {layout, &process->pages->remote}, live = {layout, process->live};
    if (!*threads)
        *threads = find_threads(cached, process->bias + layout->runtime);
    struct table all = dictionary(cached, *threads);
    for (uint64_t index = 0; index < all.count; index++) {
        uint64_t thread = word_at(cached, all.values + index * all.value_step);
        if (!has_tid(cached, thread, tid))
            continue;
        uint64_t text = attribute(live, thread, "_name");
        return py_string_append(layout, process->live, text, name) && has_tid(live, thread, tid) &&
               strcmp(buffer_text(name), "MainThread") != 0;
    }
    return false;
}

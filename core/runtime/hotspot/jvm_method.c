#include "runtime/hotspot/jvm_method.h"

#include "base/clock.h"
#include "base/compare.h"
#include "base/text.h"
#include "runtime/java_name.h"

enum {
    LONGEST_SYMBOL = 4096,
    MOST_TEXT_BYTES = 1 << 20,
    HAS_LINE_TABLE = 1,
    MOST_LINE_ENTRIES = 65536,
    LINE_TABLE_END = 0,
    LINE_TABLE_ESCAPE = 0xff,
};

// Empties the cache of names, signatures and class names, which many methods share. The texts of a
// method that is on a stack stay in place until the next epoch, so the cache lasts for one epoch.
void jvm_forget_texts(struct jvm *jvm) {
    jvm->texts.epoch = jvm->epoch.number;
    arena_free(&jvm->texts.arena);
    id_map_free(&jvm->texts.symbols);
    id_map_free(&jvm->texts.class_names);
}

static void expire_texts(struct jvm *jvm) {
    if (jvm->texts.epoch != jvm->epoch.number || jvm->texts.arena.total > MOST_TEXT_BYTES)
        jvm_forget_texts(jvm);
}

static const char *read_symbol(struct jvm *jvm, struct reader *reader, uint64_t symbol) {
    const char *known = id_map_get_pointer(&jvm->texts.symbols, symbol);
    if (known)
        return known;
    char bytes[LONGEST_SYMBOL];
    uint64_t length =
        lesser(read_member(reader, symbol, jvm->layout.method.symbol_length), sizeof bytes);
    // Modified UTF-8 has no zero bytes, and memory that holds something else has many.
    reader->failed =
        reader->failed || !length ||
        !remote_read(reader->memory, symbol + jvm->layout.method.symbol_body, bytes, length) ||
        memchr(bytes, '\0', length);
    return reader->failed ? "" : arena_copy(&jvm->texts.arena, bytes, length);
}

static uint64_t find_constant(struct jvm *jvm, struct reader *reader, uint64_t pool,
                              uint64_t index) {
    reader->failed |= !index || index >= read_member(reader, pool, jvm->layout.method.pool_length);
    return read_word(reader, pool + jvm->layout.method.pool_size + index * WORD) & ~UINT64_C(1);
}

static const char *keep_scratch(struct jvm *jvm) {
    return interner_keep(&jvm->labels, buffer_text(&jvm->scratch));
}

static const char *read_file_name(struct jvm *jvm, uint64_t pool) {
    struct reader reader = jvm_reader(jvm);
    uint64_t holder = read_member(&reader, pool, jvm->layout.method.holder);
    uint64_t index = read_member(&reader, pool, jvm->layout.method.pool_source_index) |
                     read_member(&reader, holder, jvm->layout.method.class_source_index);
    uint64_t symbol = find_constant(jvm, &reader, pool, index);
    return interner_keep(&jvm->labels, read_symbol(jvm, &reader, symbol));
}

static const char *read_class_name(struct jvm *jvm, struct reader *reader, uint64_t pool) {
    const char *known = id_map_get_pointer(&jvm->texts.class_names, pool);
    if (known)
        return known;
    uint64_t holder = read_member(reader, pool, jvm->layout.method.holder);
    return read_symbol(jvm, reader, read_member(reader, holder, jvm->layout.method.class_name));
}

const char *jvm_class_name(struct jvm *jvm, uint64_t class) {
    struct reader reader = jvm_reader(jvm);
    expire_texts(jvm);
    uint64_t symbol = read_member(&reader, class, jvm->layout.method.class_name);
    const char *name = read_symbol(jvm, &reader, symbol);
    if (reader.failed)
        return NULL;
    jvm->scratch.size = 0;
    java_name_append_class(&jvm->scratch, span_of(name));
    return keep_scratch(jvm);
}

static bool read_method(struct jvm *jvm, uint64_t address, uint64_t time,
                        struct jvm_method *method) {
    const __typeof__(jvm->layout.method) *fields = &jvm->layout.method;
    struct reader reader = jvm_reader(jvm);
    expire_texts(jvm);
    uint64_t constant = read_member(&reader, address, fields->const_method);
    uint64_t pool = read_member(&reader, constant, fields->constants);
    uint64_t name_at =
        find_constant(jvm, &reader, pool, read_member(&reader, constant, fields->name_index));
    uint64_t descriptor_at =
        find_constant(jvm, &reader, pool, read_member(&reader, constant, fields->signature_index));
    const char *class_name = read_class_name(jvm, &reader, pool);
    const char *name = read_symbol(jvm, &reader, name_at);
    const char *descriptor = read_symbol(jvm, &reader, descriptor_at);
    *method = (struct jvm_method){
        .bytecodes = constant + fields->const_method_size,
        .pool = pool,
        .bytecode_size = (uint32_t)read_member(&reader, constant, fields->code_size),
        .has_lines = read_member(&reader, constant, fields->flags) & HAS_LINE_TABLE,
    };
    if (reader.failed || *descriptor != '(')
        return false;

    jvm->scratch.size = 0;
    if (!java_name_append(&jvm->scratch, span_of(class_name), span_of(name), span_of(descriptor)) &&
        strlen(descriptor) < LONGEST_SYMBOL)
        return false;
    method->name = keep_scratch(jvm);
    method->file = jvm->wants_lines ? read_file_name(jvm, pool) : NULL;
    sighting_confirm(&method->sighting, &jvm->epoch, time);
    if (method->sighting.epoch == jvm->epoch.number) {
        id_map_set_pointer(&jvm->texts.class_names, pool, (void *)class_name);
        id_map_set_pointer(&jvm->texts.symbols, name_at, (void *)name);
        id_map_set_pointer(&jvm->texts.symbols, descriptor_at, (void *)descriptor);
    }
    return true;
}

// Only the JDK may have classes in the packages java.*, which saves reading theirs.
static const char *read_origin(struct jvm *jvm, const struct jvm_method *method) {
    if (text_starts_with(method->name, "java."))
        return NULL;
    struct reader reader = jvm_reader(jvm);
    uint64_t class = read_member(&reader, method->pool, jvm->layout.method.holder);
    jvm->scratch.size = 0;
    bool is_read = jvm_origin_append(&jvm->origins, reader.memory, class, &jvm->scratch);
    return is_read ? keep_scratch(jvm) : NULL;
}

struct jvm_method *jvm_method_at(struct jvm *jvm, uint64_t address, uint64_t time) {
    struct jvm_method *known = id_map_get_pointer(&jvm->methods, address), now;
    if (known && known->sighting.epoch == jvm->epoch.number)
        return known;
    jvm->has_read = true;
    if (address % WORD || !read_method(jvm, address, time, &now))
        return NULL;
    if (!known) {
        known = arena_allocate(&jvm->arena, sizeof *known);
        id_map_set_pointer(&jvm->methods, address, known);
    }
    now.sighting.first_read = known->name == now.name ? known->sighting.first_read : clock_now();
    bool is_same = known->name == now.name && known->pool == now.pool;
    now.loaded_from = is_same ? known->loaded_from : read_origin(jvm, &now);
    *known = now;
    return known;
}

static int64_t read_change(struct jvm *jvm, struct reader *reader, uint64_t *address) {
    uint32_t zigzag = read_packed(reader, &jvm->layout, address);
    return zigzag & 1 ? -(int64_t)(zigzag >> 1) - 1 : (int64_t)(zigzag >> 1);
}

// The table follows the bytecodes, as changes of (bci, line) in no particular order.
static uint32_t find_line(struct jvm *jvm, const struct jvm_method *method, int64_t wanted) {
    struct reader reader = jvm_reader(jvm);
    uint64_t address = method->bytecodes + method->bytecode_size;
    int64_t bci = 0, line = 0, best_bci = -1, best_line = 0;
    for (int count = 0; count < MOST_LINE_ENTRIES; count++) {
        int64_t byte = (int64_t)read_integer(&reader, address++, 1);
        if (byte == LINE_TABLE_END)
            break;
        bci += byte == LINE_TABLE_ESCAPE ? read_change(jvm, &reader, &address) : byte >> 3;
        line += byte == LINE_TABLE_ESCAPE ? read_change(jvm, &reader, &address) : byte & 7;
        if (bci <= wanted && bci > best_bci) {
            best_bci = bci;
            best_line = line;
        }
    }
    return reader.failed || best_line < 0 || best_line > UINT16_MAX ? 0 : (uint32_t)best_line;
}

const struct symbol *jvm_method_label(struct jvm *jvm, const struct jvm_method *method,
                                      enum symbol_kind kind, const char *tier, int64_t bci) {
    struct symbol label = {.kind = kind,
                           .name = method->name,
                           .tier = tier,
                           .file = method->file,
                           .loaded_from = method->loaded_from};
    if (jvm->wants_lines && method->has_lines && bci < method->bytecode_size)
        label.line = find_line(jvm, method, bci < 0 ? 0 : bci);
    return jvm_label(jvm, &label);
}

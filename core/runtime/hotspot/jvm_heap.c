#include "runtime/hotspot/jvm_heap.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_FIELDS = 256,
    LONGEST_FIELD_NAME = 32,
    // One of these bits is set in a pointer of generational ZGC, and the address begins above it.
    REMAPPED_BITS = 0xf000,
    // The top byte of the layout helper of an array of primitives.
    PRIMITIVE_ARRAY = 0xc0,
    CODER_UTF16 = 1,
};

static bool is_on(const struct vmstructs *vm, const char *name) {
    struct vm_flag flag;
    struct error *error = vmstructs_flag(vm, name, &flag);
    bool on = !error && flag.integer;
    error_free(error);
    return on;
}

static int64_t constant(const struct vmstructs *vm, const char *name) {
    int64_t value;
    return vmstructs_constant(vm, name, &value) && value >= 0 && value < 63 ? value : 0;
}

static struct compression load_compression(const struct vmstructs *vm, const char *flag,
                                           const char *type, const char *old_name) {
    char base[32], shift[32];
    snprintf(base, sizeof base, "%s._base", old_name);
    snprintf(shift, sizeof shift, "%s._shift", old_name);
    const char *const places[][3] = {
        {type, "_base", "_shift"}, {type, base, shift}, {"Universe", base, shift}};
    struct compression found = {.is_used = is_on(vm, flag)};
    for (size_t index = 0; index < 3 && !found.base.size; index++) {
        found.base = jvm_member(vm, places[index][0], places[index][1]);
        found.shift = jvm_member(vm, places[index][0], places[index][2]);
    }
    return found;
}

struct member jvm_heap_known_class(const struct vmstructs *vm, const char *name) {
    char field[128];
    snprintf(field, sizeof field, "_klasses[static_cast<int>(vmClassID::%s_klass_knum)]", name);
    struct member class = jvm_member(vm, "vmClasses", field);
    snprintf(field, sizeof field, "_well_known_klasses[SystemDictionary::%s_klass_knum]", name);
    return class.size ? class : jvm_member(vm, "SystemDictionary", field);
}

static void load_field_tables(const struct vmstructs *vm, struct jvm_heap *heap) {
    heap->fields = (__typeof__(heap->fields)){
        .stream = jvm_member(vm, "InstanceKlass", "_fieldinfo_stream"),
        .array = jvm_member(vm, "InstanceKlass", "_fields"),
        .count = jvm_member(vm, "InstanceKlass", "_java_fields_count"),
        .bytes_offset = jvm_member(vm, "Array<u1>", "_data").offset,
        .slots_offset = jvm_member(vm, "Array<u2>", "_data").offset,
        .slots = constant(vm, "FieldInfo::field_slots"),
        .name_slot = constant(vm, "FieldInfo::name_index_offset"),
        .offset_slot = constant(vm, "FieldInfo::low_packed_offset"),
        .tag_size = constant(vm, "FIELDINFO_TAG_SIZE"),
        .optional_items = INT64_C(1) << constant(vm, "FieldInfo::FieldFlags::_ff_initialized") |
                          INT64_C(1) << constant(vm, "FieldInfo::FieldFlags::_ff_generic") |
                          INT64_C(1) << constant(vm, "FieldInfo::FieldFlags::_ff_contended"),
    };
}

bool jvm_heap_load(const struct vmstructs *vm, const struct jvm_layout *layout,
                   struct jvm_heap *heap) {
    bool has_generational_zgc = vmstructs_field(vm, "ZGlobalsForVMStructs", "_ZPointerLoadShift");
    bool has_older_zgc = vmstructs_field(vm, "XGlobalsForVMStructs", "_instance_p");
    *heap = (struct jvm_heap){
        .layout = layout,
        .references = load_compression(vm, "UseCompressedOops", "CompressedOops", "_narrow_oop"),
        .classes = load_compression(vm, "UseCompressedClassPointers", "CompressedKlassPointers",
                                    "_narrow_klass"),
        .has_shifted_colours = is_on(vm, "UseZGC") && has_generational_zgc &&
                               (!has_older_zgc || is_on(vm, "ZGenerational")),
        .class_word = jvm_member(vm, "oopDesc", "_metadata._klass"),
        .layout_helper = jvm_member(vm, "Klass", "_layout_helper"),
        .constants = jvm_member(vm, "InstanceKlass", "_constants"),
        .string_class = jvm_heap_known_class(vm, "String"),
    };
    if (is_on(vm, "UseCompactObjectHeaders"))
        heap->compact_class_shift = (unsigned)constant(vm, "markWord::klass_shift");
    load_field_tables(vm, heap);
    return heap->references.base.size && heap->classes.base.size && heap->class_word.size &&
           heap->layout_helper.size && heap->constants.size && heap->string_class.size &&
           (heap->fields.stream.size || heap->fields.array.size);
}

bool jvm_heap_symbol_is(const struct jvm_heap *heap, struct reader *reader, uint64_t symbol,
                        const char *text) {
    const __typeof__(heap->layout->method) *fields = &heap->layout->method;
    char bytes[LONGEST_FIELD_NAME];
    size_t size = strlen(text);
    return size <= sizeof bytes && read_member(reader, symbol, fields->symbol_length) == size &&
           remote_read(reader->memory, symbol + fields->symbol_body, bytes, size) &&
           memcmp(bytes, text, size) == 0;
}

static bool is_constant(const struct jvm_heap *heap, struct reader *reader, uint64_t pool,
                        uint64_t index, const char *text) {
    uint64_t entry = read_word(reader, pool + heap->layout->method.pool_size + index * 8);
    return text && jvm_heap_symbol_is(heap, reader, entry & ~UINT64_C(1), text);
}

// Two counts; then for each field its name, signature, offset, access, flags and optional items.
static uint64_t find_in_stream(const struct jvm_heap *heap, struct reader *reader, uint64_t class,
                               const char *name) {
    uint64_t pool = read_member(reader, class, heap->constants);
    uint64_t next = read_member(reader, class, heap->fields.stream) + heap->fields.bytes_offset;
    uint32_t count = read_packed(reader, heap->layout, &next);
    uint32_t injected = read_packed(reader, heap->layout, &next);
    for (uint32_t field = 0; field < count + injected && field < MOST_FIELDS; field++) {
        uint32_t items[5];
        for (size_t index = 0; index < 5; index++)
            items[index] = read_packed(reader, heap->layout, &next);
        if (field < count ? is_constant(heap, reader, pool, items[0], name) : !name)
            return items[2];
        for (int64_t rest = items[4] & heap->fields.optional_items; rest; rest &= rest - 1)
            read_packed(reader, heap->layout, &next);
    }
    return 0;
}

static uint64_t find_in_array(const struct jvm_heap *heap, struct reader *reader, uint64_t class,
                              const char *name) {
    const __typeof__(heap->fields) *table = &heap->fields;
    uint64_t pool = read_member(reader, class, heap->constants);
    uint64_t next = read_member(reader, class, table->array) + table->slots_offset;
    uint64_t count = read_member(reader, class, table->count);
    for (uint64_t field = 0; field < count && field < MOST_FIELDS; field++) {
        uint64_t name_index = read_integer(reader, next + 2 * (uint64_t)table->name_slot, 2);
        if (is_constant(heap, reader, pool, name_index, name))
            return read_integer(reader, next + 2 * (uint64_t)table->offset_slot, 4) >>
                   table->tag_size;
        next += 2 * (uint64_t)table->slots;
    }
    return 0;
}

uint64_t jvm_heap_field(const struct jvm_heap *heap, struct remote *memory, uint64_t class,
                        const char *name) {
    struct reader reader = {.memory = memory};
    return heap->fields.stream.size ? find_in_stream(heap, &reader, class, name)
                                    : find_in_array(heap, &reader, class, name);
}

static uint64_t expand(struct reader *reader, const struct compression *how, uint64_t narrow) {
    uint64_t shift = read_member(reader, 0, how->shift) % 64;
    return narrow ? read_member(reader, 0, how->base) + (narrow << shift) : 0;
}

// The older ZGC maps its heap once for each colour, so its pointers can be followed as they are.
uint64_t jvm_heap_root(const struct jvm_heap *heap, struct reader *reader, uint64_t variable) {
    uint64_t pointer = read_word(reader, variable);
    return heap->has_shifted_colours ? pointer >> __builtin_ffs((int)(pointer & REMAPPED_BITS))
                                     : pointer;
}

uint64_t jvm_heap_copied_reference(const struct jvm_heap *heap, struct reader *copy,
                                   struct reader *process, uint64_t field) {
    return heap->references.is_used
               ? expand(process, &heap->references, read_integer(copy, field, 4))
               : jvm_heap_root(heap, copy, field);
}

uint64_t jvm_heap_reference(const struct jvm_heap *heap, struct reader *reader, uint64_t field) {
    return jvm_heap_copied_reference(heap, reader, reader, field);
}

void jvm_heap_plan_reference(const struct jvm_heap *heap, struct remote *memory,
                             struct plan_builder *builder, uint8_t value) {
    struct reader reader = {.memory = memory};
    if (heap->references.is_used) {
        uint32_t shift = (uint32_t)read_member(&reader, 0, heap->references.shift);
        uint64_t base = read_member(&reader, 0, heap->references.base);
        plan_add(builder, SNAPSHOT_SCALE, value, value, shift, base);
    } else if (heap->has_shifted_colours) {
        plan_add(builder, SNAPSHOT_UNTAG, value, value, 0, REMAPPED_BITS);
    }
}

uint64_t jvm_heap_copied_class(const struct jvm_heap *heap, struct reader *copy,
                               struct reader *process, uint64_t object) {
    if (heap->compact_class_shift)
        return expand(process, &heap->classes,
                      read_word(copy, object) >> heap->compact_class_shift);
    uint64_t field = object + heap->class_word.offset;
    return heap->classes.is_used ? expand(process, &heap->classes, read_integer(copy, field, 4))
                                 : read_word(copy, field);
}

uint64_t jvm_heap_class_of(const struct jvm_heap *heap, struct reader *reader, uint64_t object) {
    return jvm_heap_copied_class(heap, reader, reader, object);
}

uint64_t jvm_heap_header_size(const struct jvm_heap *heap) {
    if (heap->compact_class_shift)
        return sizeof(uint64_t);
    return heap->class_word.offset + (heap->classes.is_used ? 4 : 8);
}

bool jvm_heap_string(struct jvm_heap *heap, struct remote *memory, uint64_t object,
                     struct jvm_string *string) {
    struct reader reader = {.memory = memory};
    uint64_t class = read_member(&reader, 0, heap->string_class);
    if (!class || jvm_heap_class_of(heap, &reader, object) != class)
        return false;
    if (!heap->string_value) {
        heap->string_value = jvm_heap_field(heap, memory, class, "value");
        heap->string_coder = jvm_heap_field(heap, memory, class, "coder");
    }

    // A layout helper's bytes: the kind of array, where its elements start, their type, log2 size.
    uint64_t array = jvm_heap_reference(heap, &reader, object + heap->string_value);
    uint64_t helper =
        read_member(&reader, jvm_heap_class_of(heap, &reader, array), heap->layout_helper);
    uint64_t elements = array + (helper >> 16 & 0xff);
    bool has_bytes = heap->string_coder != 0; // JDK 8 has chars
    if (!heap->string_value || (helper >> 24 & 0xff) != PRIMITIVE_ARRAY ||
        (helper & 0xff) != (has_bytes ? 0 : 1))
        return false;
    bool is_wide =
        !has_bytes || read_integer(&reader, object + heap->string_coder, 1) == CODER_UTF16;
    uint64_t length =
        read_integer(&reader, array + jvm_heap_header_size(heap), 4) >> (has_bytes && is_wide);

    *string = (struct jvm_string){.length = length < JVM_STRING_LIMIT ? length : JVM_STRING_LIMIT};
    if (reader.failed)
        return false;
    if (is_wide)
        return remote_read(memory, elements, string->units, 2 * string->length);
    uint8_t latin1[JVM_STRING_LIMIT];
    if (!remote_read(memory, elements, latin1, string->length))
        return false;
    for (size_t index = 0; index < string->length; index++)
        string->units[index] = latin1[index];
    return true;
}

// Reads fields and strings from a JVM's heap. The collector moves objects meanwhile, so whatever
// comes back may be stale, and the caller must check it against something else that it knows.
#pragma once

#include "runtime/hotspot/jvm_layout.h"
#include "runtime/snapshot.h"

struct compression {
    bool is_used;
    struct member base, shift;
};

struct jvm_heap {
    const struct jvm_layout *layout;
    struct compression references, classes;
    bool has_shifted_colours;     // generational ZGC
    unsigned compact_class_shift; // not 0 where the class is in the mark word
    struct member class_word, layout_helper, constants, string_class;
    struct {
        struct member stream, array, count;
        uint64_t bytes_offset, slots_offset;
        int64_t slots, name_slot, offset_slot, tag_size; // of the array
        int64_t optional_items;                          // of the stream: flags that add a number
    } fields;
    uint64_t string_value, string_coder; // 0 until the first string is read
};

// `layout` must outlive the result. False when the JVM's tables lack something.
bool jvm_heap_load(const struct vmstructs *vm, const struct jvm_layout *layout,
                   struct jvm_heap *heap);

// The static variable that holds one of the JVM's well-known classes, such as "Thread".
struct member jvm_heap_known_class(const struct vmstructs *vm, const char *name);

bool jvm_heap_symbol_is(const struct jvm_heap *heap, struct reader *reader, uint64_t symbol,
                        const char *text);

// The offset of a field that `class` itself declares, or 0. Since JDK 21, a `name` of NULL gives
// the first field that the JVM has added to the class.
uint64_t jvm_heap_field(const struct jvm_heap *heap, struct remote *memory, uint64_t class,
                        const char *name);

// The object that a field refers to, and the object that a variable of the JVM refers to.
uint64_t jvm_heap_reference(const struct jvm_heap *heap, struct reader *reader, uint64_t field);
uint64_t jvm_heap_root(const struct jvm_heap *heap, struct reader *reader, uint64_t variable);

uint64_t jvm_heap_class_of(const struct jvm_heap *heap, struct reader *reader, uint64_t object);
// The same for an object in a copy that lacks the JVM's own variables.
uint64_t jvm_heap_copied_class(const struct jvm_heap *heap, struct reader *copy,
                               struct reader *process, uint64_t object);
uint64_t jvm_heap_header_size(const struct jvm_heap *heap);

// As jvm_heap_reference, for a field in a copy that lacks the JVM's own variables.
uint64_t jvm_heap_copied_reference(const struct jvm_heap *heap, struct reader *copy,
                                   struct reader *process, uint64_t field);

// Adds the steps that turn the content of a field, in the plan's `value`, into an address.
void jvm_heap_plan_reference(const struct jvm_heap *heap, struct remote *memory,
                             struct plan_builder *builder, uint8_t value);

enum {
    JVM_STRING_LIMIT = 200
};

struct jvm_string {
    size_t length; // cut to the limit
    uint16_t units[JVM_STRING_LIMIT];
};

// False unless `object` looks like a java.lang.String.
bool jvm_heap_string(struct jvm_heap *heap, struct remote *memory, uint64_t object,
                     struct jvm_string *string);

#include "runtime/hotspot/jvm_origin.h"

#include "base/text.h"

enum {
    LARGEST_MIRROR = 512
};

#define PROTECTION_DOMAIN "java/security/ProtectionDomain"

static const struct {
    const char *class, *name;
} FIELDS[ORIGIN_FIELD_COUNT] = {
    [CLASS_LOADER] = {"java/lang/Class", "classLoader"},
    [DOMAIN_SOURCE] = {PROTECTION_DOMAIN, "codesource"},
    [SOURCE_LOCATION] = {"java/security/CodeSource", "location"},
    [URL_PROTOCOL] = {"java/net/URL", "protocol"},
    [URL_PATH] = {"java/net/URL", "path"},
};

void jvm_origins_load(const struct vmstructs *vm, const struct jvm_layout *layout,
                      struct jvm_origins *origins) {
    const struct vm_field *mirror = vmstructs_field(vm, "Klass", "_java_mirror");
    if (!mirror || !jvm_heap_load(vm, layout, &origins->heap))
        return;
    origins->mirror = jvm_member(vm, "Klass", "_java_mirror");
    origins->mirror_is_handle = strcmp(mirror->type, "OopHandle") == 0;
}

// The object's class if it has this name, or else 0.
static uint64_t class_named(const struct jvm_heap *heap, struct remote *memory, uint64_t object,
                            const char *name) {
    struct reader reader = {.memory = memory};
    uint64_t class = object ? jvm_heap_class_of(heap, &reader, object) : 0;
    uint64_t symbol = class ? read_member(&reader, class, heap->layout->method.class_name) : 0;
    return symbol && jvm_heap_symbol_is(heap, &reader, symbol, name) ? class : 0;
}

// The address of a field, or 0 if the object is not of the field's class.
static uint64_t locate(struct jvm_origins *origins, struct remote *memory, uint64_t object,
                       enum origin_field field) {
    uint64_t class = class_named(&origins->heap, memory, object, FIELDS[field].class);
    if (class && !origins->offsets[field])
        origins->offsets[field] = jvm_heap_field(&origins->heap, memory, class, FIELDS[field].name);
    return class && origins->offsets[field] ? object + origins->offsets[field] : 0;
}

static uint64_t follow(const struct jvm_origins *origins, struct remote *memory, uint64_t field) {
    struct reader reader = {.memory = memory};
    return field ? jvm_heap_reference(&origins->heap, &reader, field) : 0;
}

// Up to JDK 24 the JVM adds this field itself, and no table names it. It is the only one of
// java.lang.Class that refers to a ProtectionDomain.
static uint64_t domain_of(struct jvm_origins *origins, struct remote *memory, uint64_t mirror) {
    const struct jvm_heap *heap = &origins->heap;
    uint64_t *found = &origins->offsets[CLASS_DOMAIN];
    if (!*found) {
        struct reader reader = {.memory = memory};
        uint64_t class = jvm_heap_class_of(heap, &reader, mirror);
        uint64_t size = read_member(&reader, class, heap->layout_helper) & ~UINT64_C(7);
        uint64_t step = heap->references.is_used ? 4 : 8;
        for (uint64_t offset = 8; !*found && offset < size && size <= LARGEST_MIRROR;
             offset += step)
            if (class_named(heap, memory, follow(origins, memory, mirror + offset),
                            PROTECTION_DOMAIN))
                *found = offset;
    }
    return *found ? follow(origins, memory, mirror + *found) : 0;
}

static bool append_part(struct jvm_origins *origins, struct remote *memory, uint64_t location,
                        enum origin_field field, struct buffer *url) {
    struct jvm_string text;
    uint64_t string = follow(origins, memory, locate(origins, memory, location, field));
    if (!string || !jvm_heap_string(&origins->heap, memory, string, &text))
        return false;
    for (size_t index = 0; index < text.length && text.units[index]; index++) {
        uint16_t next = index + 1 < text.length ? text.units[index + 1] : 0;
        index += text_append_utf16(url, text.units[index], next);
    }
    return true;
}

bool jvm_origin_append(struct jvm_origins *origins, struct remote *memory, uint64_t class,
                       struct buffer *url) {
    if (!origins->mirror.size)
        return false;
    struct reader reader = {.memory = memory};
    uint64_t root = class + origins->mirror.offset;
    if (origins->mirror_is_handle)
        root = read_word(&reader, root);
    uint64_t mirror = jvm_heap_root(&origins->heap, &reader, root);
    uint64_t loader = locate(origins, memory, mirror, CLASS_LOADER);
    if (!loader)
        return false;
    if (!jvm_heap_reference(&origins->heap, &reader, loader)) {
        buffer_append_text(url, "boot:");
        return !reader.failed;
    }
    uint64_t object = domain_of(origins, memory, mirror);
    object = follow(origins, memory, locate(origins, memory, object, DOMAIN_SOURCE));
    object = follow(origins, memory, locate(origins, memory, object, SOURCE_LOCATION));
    if (!append_part(origins, memory, object, URL_PROTOCOL, url))
        return false;
    buffer_append_char(url, ':');
    return append_part(origins, memory, object, URL_PATH, url);
}

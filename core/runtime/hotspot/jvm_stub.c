// No table describes the two lists that are read here. Their layouts are those of
// src/hotspot/share/runtime/stubCodeGenerator.hpp and src/hotspot/share/code/vtableStubs.hpp.
#include "runtime/hotspot/jvm_stub.h"

#include "runtime/hotspot/name.h"

enum {
    MOST_ROUTINES = 2048,
    LONGEST_NAME = 128,
    MOST_DISPATCH_STUBS = 1 << 15,
};

// The VM's hand-written routines share a blob. Only a list of its own has their names and bounds.
static bool find_routine(struct jvm *jvm, const struct jvm_blob *blob, uint64_t pc, char *name) {
    enum {
        NEXT = 0,
        NAME = 16
    };
    uint64_t bounds = jvm->layout.version >= 9 ? 24 : 32;
    struct reader reader = jvm_reader(jvm);
    uint64_t node = jvm->stub_list ? read_word(&reader, jvm->stub_list) : 0;
    for (int count = 0; node && count < MOST_ROUTINES; count++) {
        uint64_t begin = read_word(&reader, node + bounds);
        uint64_t end = read_word(&reader, node + bounds + WORD);
        if (pc >= begin && pc < end && begin >= blob->code_start && end <= blob->code_end)
            return remote_read_text(reader.memory, read_word(&reader, node + NAME), name,
                                    LONGEST_NAME);
        node = read_word(&reader, node + NEXT);
    }
    return false;
}

// Dispatch stubs lie back to back, each after its header, and a hash table chains the headers.
static const char *name_dispatch_stub(struct jvm *jvm, const struct jvm_blob *blob, uint64_t pc) {
    enum {
        BUCKETS = 256,
        NEXT = 0,
        IS_VTABLE = 14
    };
    struct reader reader = jvm_reader(jvm);
    uint64_t nearest = 0;
    for (int bucket = 0, count = 0; jvm->dispatch_stubs && bucket < BUCKETS; bucket++) {
        uint64_t stub = read_word(&reader, jvm->dispatch_stubs + (uint64_t)(bucket * WORD));
        for (; stub; stub = read_word(&reader, stub + NEXT)) {
            if (count++ == MOST_DISPATCH_STUBS)
                return blob->name;
            if (stub >= blob->start && stub < pc && stub > nearest)
                nearest = stub;
        }
    }
    uint64_t is_vtable = read_integer(&reader, nearest + IS_VTABLE, 1);
    if (!nearest || reader.failed || is_vtable > 1)
        return blob->name;
    return is_vtable ? "vtable stub" : "itable stub";
}

const struct symbol *jvm_stub_label(struct jvm *jvm, const char *group, const char *name) {
    jvm->scratch.size = 0;
    buffer_printf(&jvm->scratch, "[%s%s]", group, name);
    const char *text = interner_keep(&jvm->labels, buffer_text(&jvm->scratch));
    return jvm_label(
        jvm,
        &(struct symbol){.kind = SYMBOL_STUB, .name = text, .module = hotspot_stub_module(name)});
}

const struct symbol *jvm_stub_label_at(struct jvm *jvm, const struct jvm_blob *blob, uint64_t pc) {
    char routine[LONGEST_NAME];
    if (strcmp(blob->name, "vtable chunks") == 0)
        return jvm_stub_label(jvm, "", name_dispatch_stub(jvm, blob, pc));
    if (blob->kind != BLOB_INTERPRETER && !blob->frame_size && find_routine(jvm, blob, pc, routine))
        return jvm_label(jvm, &(struct symbol){.kind = SYMBOL_JIT,
                                               .name = interner_keep(&jvm->labels, routine),
                                               .module = "StubRoutines"});
    return jvm_stub_label(jvm, "", blob->name);
}

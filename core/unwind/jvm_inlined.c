#include "unwind/jvm_inlined.h"

#include "base/memory.h"
#include "symbols/inlining.h"
#include "unwind/jvm_method.h"

enum {
    DEPENDS_ON_METHOD = 1, // HotSpot's Dependencies::evol_method, which it writes first
    FIRST_INVOKE = 0xb6,
    LAST_INVOKE = 0xba,
    MOST_RECORDS = 1 << 14,
};

struct listing {
    struct jvm *jvm;
    const struct jvm_blob *blob;
    uint64_t time;
    struct reader reader;
    struct inlined_list list;
};

static void add_method(struct listing *listing, uint64_t index) {
    uint64_t address = read_word(&listing->reader, listing->blob->metadata + (index - 1) * WORD);
    if (address == listing->blob->method)
        return;
    const struct jvm_method *method = jvm_method_at(listing->jvm, address, listing->time);
    inlined_list_add(&listing->list, method ? method->name : INLINED_UNLISTED);
}

// Newer JVMs make compiled code depend on every method in it. False if this one does not.
static bool add_dependencies(struct listing *listing) {
    struct reader *reader = &listing->reader;
    uint64_t at = listing->blob->dependencies;
    int count = 0;
    for (; count < MOST_RECORDS && read_integer(reader, at++, 1) == DEPENDS_ON_METHOD; count++)
        add_method(listing, read_packed(reader, &listing->jvm->layout, &at));
    return count > 0;
}

// The scopes leave out an inlined method that has no safepoint, call or trap.
static void add_scopes(struct listing *listing) {
    const struct jvm_layout *layout = &listing->jvm->layout;
    const struct jvm_blob *blob = listing->blob;
    struct reader *reader = &listing->reader;
    SCOPED(id_map_free) struct id_map seen = {0};
    for (uint64_t index = 0; index < blob->pc_desc_count && index < MOST_RECORDS; index++) {
        uint64_t entry = blob->pc_descs + index * layout->pc_desc.size;
        uint64_t scope = read_member(reader, entry, layout->pc_desc.scope_offset);
        while (scope && !id_map_get(&seen, scope) && seen.count < MOST_RECORDS) {
            id_map_set(&seen, scope, true);
            uint64_t at = blob->scopes + scope;
            scope = read_packed(reader, layout, &at);
            add_method(listing, read_packed(reader, layout, &at));
        }
    }
}

// An operand may look like a call too, which errs on the safe side.
static bool may_call(struct listing *listing) {
    const struct jvm_method *own =
        jvm_method_at(listing->jvm, listing->blob->method, listing->time);
    for (uint32_t at = 0; own && at < own->bytecode_size && at <= UINT16_MAX; at++) {
        uint64_t byte = read_integer(&listing->reader, own->bytecodes + at, 1);
        if (byte >= FIRST_INVOKE && byte <= LAST_INVOKE)
            return true;
    }
    return !own;
}

const char *jvm_inlined_methods(struct jvm *jvm, struct jvm_blob *blob, uint64_t time) {
    if (blob->inlined_methods)
        return blob->inlined_methods;
    struct listing listing = {.jvm = jvm, .blob = blob, .time = time, .reader = jvm_reader(jvm)};
    bool is_whole = add_dependencies(&listing);
    if (!is_whole)
        add_scopes(&listing);
    if ((!is_whole && may_call(&listing)) || listing.reader.failed)
        inlined_list_add(&listing.list, INLINED_UNLISTED);
    blob->inlined_methods = interner_keep(&jvm->labels, inlined_list_finish(&listing.list));
    inlined_list_free(&listing.list);
    return blob->inlined_methods;
}

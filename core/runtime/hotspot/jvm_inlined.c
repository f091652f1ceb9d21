#include "runtime/hotspot/jvm_inlined.h"

#include "base/memory.h"
#include "runtime/hotspot/jvm_method.h"
#include "symbols/inlining.h"

enum {
    DEPENDS_ON_METHOD = 1, // HotSpot's Dependencies::evol_method, which it writes first
    INVOKE_VIRTUAL = 0xb6,
    INVOKE_STATIC = 0xb8,
    INVOKE_DYNAMIC = 0xba,
    MOST_RECORDS = 1 << 14,
    MOST_BYTECODES = 1 << 16,
};

struct listing {
    struct jvm *jvm;
    const struct jvm_blob *blob;
    uint64_t time;
    struct reader reader;
    VECTOR(struct jvm_method *) methods; // the compiled one, and those found so far
    struct id_map known;                 // the same, by address
    struct id_map described;             // the address of each bytecode that a scope names
    struct inlined_list list;
};

static const struct jvm_method *add_method(struct listing *listing, uint64_t address) {
    struct jvm_method *method = jvm_method_at(listing->jvm, address, listing->time);
    if (!method) {
        inlined_list_add(&listing->list, INLINED_UNLISTED);
    } else if (!id_map_get(&listing->known, address)) {
        id_map_set(&listing->known, address, true);
        vector_push(&listing->methods, method);
        if (address != listing->blob->method)
            inlined_list_add(&listing->list, method->name);
    }
    return method;
}

// Reads an index into the code's metadata, and advances `*at`.
static const struct jvm_method *add_indexed(struct listing *listing, uint64_t *at) {
    uint64_t index = read_packed(&listing->reader, &listing->jvm->layout, at);
    return add_method(listing,
                      read_word(&listing->reader, listing->blob->metadata + (index - 1) * WORD));
}

// Adds the methods in the code's dependencies, where newer JVMs list every inlined method. Returns
// false if this JVM lists none.
static bool add_dependencies(struct listing *listing) {
    uint64_t at = listing->blob->dependencies;
    int count = 0;
    while (count < MOST_RECORDS && read_integer(&listing->reader, at++, 1) == DEPENDS_ON_METHOD) {
        add_indexed(listing, &at);
        count++;
    }
    return count > 0;
}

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
            const struct jvm_method *method = add_indexed(listing, &at);
            uint32_t bci_plus_one = read_packed(reader, layout, &at);
            if (method)
                id_map_set(&listing->described, method->bytecodes + bci_plus_one - 1, true);
        }
    }
}

// Whether a byte that looks like a call's opcode may really be one. The JVM rewrites a call's
// operand to an index into the constant pool cache, or for invokedynamic to a negative number. Most
// other bytes fail that check.
static bool may_be_call(struct jvm *jvm, const struct jvm_method *caller, uint64_t at,
                        uint64_t opcode) {
    const __typeof__(jvm->layout.calls) *fields = &jvm->layout.calls;
    struct reader reader = jvm_reader(jvm);
    if (!fields->entry_size)
        return true;
    if (opcode == INVOKE_DYNAMIC)
        return (int32_t)read_integer(&reader, at + 1, 4) < 0;
    uint64_t cache = read_member(&reader, caller->pool, fields->cache);
    return read_integer(&reader, at + 1, 2) < read_member(&reader, cache, fields->length);
}

// The method that the call at `at` always leads to, or 0. Its entry in the cache repeats the
// opcode.
static uint64_t fixed_target(struct jvm *jvm, const struct jvm_method *caller, uint64_t at,
                             uint64_t opcode) {
    const __typeof__(jvm->layout.calls) *fields = &jvm->layout.calls;
    struct reader reader = jvm_reader(jvm);
    if (opcode > INVOKE_STATIC || !fields->entry_size)
        return 0;
    uint64_t cache = read_member(&reader, caller->pool, fields->cache);
    uint64_t index = read_integer(&reader, at + 1, 2);
    uint64_t entry = cache + fields->header_size + index * fields->entry_size;
    uint64_t codes = read_member(&reader, entry, fields->codes);
    if (opcode != INVOKE_VIRTUAL) {
        if ((uint8_t)(codes >> 16) != opcode)
            return 0;
        return read_member(&reader, entry, fields->static_target);
    }
    // Unless the method is final, this is its place in a vtable.
    uint64_t target = read_member(&reader, entry, fields->virtual_target);
    return (uint8_t)(codes >> 24) == opcode && target > UINT16_MAX ? target : 0;
}

// A small method is inlined into many others, so its calls are looked for only once.
static struct jvm_call *find_calls(struct jvm *jvm, const struct jvm_method *method) {
    uint8_t code[MOST_BYTECODES];
    if (method->bytecode_size > sizeof code ||
        !remote_read(&jvm->pages->remote, method->bytecodes, code, method->bytecode_size))
        return NULL;
    VECTOR(struct jvm_call) calls = {0};
    for (uint32_t bci = 0; bci < method->bytecode_size; bci++)
        if (code[bci] >= INVOKE_VIRTUAL && code[bci] <= INVOKE_DYNAMIC &&
            may_be_call(jvm, method, method->bytecodes + bci, code[bci]))
            vector_push(&calls, (struct jvm_call){.bci = bci, .opcode = code[bci]});
    vector_push(&calls, (struct jvm_call){0});
    void *kept = arena_copy(&jvm->arena, calls.items, calls.count * sizeof *calls.items);
    vector_free(&calls);
    return kept;
}

static void add_callee(struct listing *listing, const struct jvm_method *caller,
                       struct jvm_call *call) {
    uint64_t at = caller->bytecodes + call->bci;
    bool is_described = id_map_get(&listing->described, at);
    if (!is_described && !call->target)
        call->target = fixed_target(listing->jvm, caller, at, call->opcode);
    if (!is_described && call->target)
        add_method(listing, call->target);
    else
        inlined_list_add(&listing->list, INLINED_UNLISTED);
}

// The scopes leave out an inlined method that has no safepoint, call or trap. A real call always
// has a scope, so a call that has none was inlined, or was cut out as never reached.
static void add_silent_callees(struct listing *listing) {
    size_t budget = MOST_BYTECODES;
    for (size_t index = 0; index < listing->methods.count; index++) {
        struct jvm_method *caller = listing->methods.items[index];
        if (!caller->calls)
            caller->calls = find_calls(listing->jvm, caller);
        listing->reader.failed |= !caller->calls || caller->bytecode_size > budget;
        if (listing->reader.failed)
            return;
        budget -= caller->bytecode_size;
        for (struct jvm_call *call = caller->calls; call->opcode; call++)
            add_callee(listing, caller, call);
    }
}

const char *jvm_inlined_methods(struct jvm *jvm, const struct jvm_blob *blob, uint64_t time) {
    struct listing listing = {.jvm = jvm, .blob = blob, .time = time, .reader = jvm_reader(jvm)};
    add_method(&listing, blob->method);
    if (!add_dependencies(&listing)) {
        add_scopes(&listing);
        add_silent_callees(&listing);
    }
    if (listing.reader.failed)
        inlined_list_add(&listing.list, INLINED_UNLISTED);
    const char *names = interner_keep(&jvm->labels, inlined_list_finish(&listing.list));
    vector_free(&listing.methods);
    id_map_free(&listing.known);
    id_map_free(&listing.described);
    inlined_list_free(&listing.list);
    return names;
}

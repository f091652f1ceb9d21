#include "runtime/hotspot/jvm_layout.h"

#include <stddef.h>

#include "base/memory.h"
#include "base/text.h"

struct wanted {
    size_t place; // in the layout
    bool required;
    const char *names[3][2]; // type and field; the first that exists counts
};

#define NEED(place, ...)                                                                           \
    {                                                                                              \
        offsetof(struct jvm_layout, place), true, {                                                \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define MAYBE(place, ...)                                                                          \
    {                                                                                              \
        offsetof(struct jvm_layout, place), false, {                                               \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

static const struct wanted WANTED[] = {
    MAYBE(code_cache.heaps, {"CodeCache", "_heaps"}),
    MAYBE(code_cache.only_heap, {"CodeCache", "_heap"}),
    NEED(code_cache.array_length, {"GrowableArrayBase", "_len"}, {"GenericGrowableArray", "_len"}),
    NEED(code_cache.array_data, {"GrowableArray<int>", "_data"}),

    NEED(heap.memory, {"CodeHeap", "_memory"}),
    NEED(heap.segment_map, {"CodeHeap", "_segmap"}),
    NEED(heap.segment_shift, {"CodeHeap", "_log2_segment_size"}),
    NEED(heap.low, {"VirtualSpace", "_low"}),
    NEED(heap.reserved_end, {"VirtualSpace", "_high_boundary"}),
    NEED(heap.block_used, {"HeapBlock::Header", "_used"}),

    NEED(blob.name, {"CodeBlob", "_name"}),
    NEED(blob.size, {"CodeBlob", "_size"}),
    NEED(blob.frame_size, {"CodeBlob", "_frame_size"}),
    NEED(blob.frame_complete, {"CodeBlob", "_frame_complete_offset"}),
    NEED(blob.data_offset, {"CodeBlob", "_data_offset"}),
    MAYBE(blob.code_begin, {"CodeBlob", "_code_begin"}),
    MAYBE(blob.code_offset, {"CodeBlob", "_code_offset"}),

    NEED(nmethod.method, {"nmethod", "_method"}),
    NEED(nmethod.compile_id, {"nmethod", "_compile_id"}),
    NEED(nmethod.original_pc, {"nmethod", "_orig_pc_offset"}),
    NEED(nmethod.stub_offset, {"nmethod", "_stub_offset"}),
    NEED(nmethod.pcs_offset, {"nmethod", "_scopes_pcs_offset"}),
    MAYBE(nmethod.level, {"nmethod", "_comp_level"}),
    MAYBE(nmethod.dependencies_offset, {"nmethod", "_dependencies_offset"}),
    MAYBE(nmethod.scopes_begin, {"nmethod", "_scopes_data_begin"}),
    MAYBE(nmethod.scopes_offset, {"nmethod", "_scopes_data_offset"}),
    MAYBE(nmethod.immutable_data, {"nmethod", "_immutable_data"}),
    MAYBE(nmethod.metadata_offset, {"nmethod", "_metadata_offset"}),
    MAYBE(nmethod.mutable_data, {"CodeBlob", "_mutable_data"}),
    MAYBE(nmethod.relocation_size, {"CodeBlob", "_relocation_size"}),
    NEED(pc_desc.pc_offset, {"PcDesc", "_pc_offset"}),
    NEED(pc_desc.scope_offset, {"PcDesc", "_scope_decode_offset"}),

    NEED(method.const_method, {"Method", "_constMethod"}),
    NEED(method.constants, {"ConstMethod", "_constants"}),
    NEED(method.name_index, {"ConstMethod", "_name_index"}),
    NEED(method.signature_index, {"ConstMethod", "_signature_index"}),
    NEED(method.code_size, {"ConstMethod", "_code_size"}),
    MAYBE(method.flags, {"ConstMethod", "_flags._flags"}, {"ConstMethod", "_flags"}),
    NEED(method.holder, {"ConstantPool", "_pool_holder"}),
    NEED(method.pool_length, {"ConstantPool", "_length"}),
    NEED(method.class_name, {"Klass", "_name"}),
    MAYBE(method.pool_source_index, {"ConstantPool", "_source_file_name_index"}),
    MAYBE(method.class_source_index, {"InstanceKlass", "_source_file_name_index"}),
    NEED(method.symbol_length, {"Symbol", "_length"}),

    MAYBE(calls.cache, {"ConstantPool", "_cache"}),
    MAYBE(calls.length, {"ConstantPoolCache", "_length"}),
    MAYBE(calls.codes, {"ConstantPoolCacheEntry", "_indices"}),
    MAYBE(calls.static_target, {"ConstantPoolCacheEntry", "_f1"}),
    MAYBE(calls.virtual_target, {"ConstantPoolCacheEntry", "_f2"}),

    NEED(interpreter.queue, {"AbstractInterpreter", "_code"}),
    NEED(interpreter.buffer, {"StubQueue", "_stub_buffer"}),
    NEED(interpreter.used, {"StubQueue", "_queue_end"}),
    NEED(interpreter.codelet_size, {"InterpreterCodelet", "_size"}),
    NEED(interpreter.codelet_description, {"InterpreterCodelet", "_description"}),

    NEED(entry.return_address, {"StubRoutines", "_call_stub_return_address"}),
    NEED(entry.anchor, {"JavaCallWrapper", "_anchor"}),
    NEED(entry.sp, {"JavaFrameAnchor", "_last_Java_sp"}),
    NEED(entry.pc, {"JavaFrameAnchor", "_last_Java_pc"}),
    NEED(entry.fp, {"JavaFrameAnchor", "_last_Java_fp"}),

    NEED(collected_heap, {"Universe", "_collectedHeap"}),
    NEED(collections, {"CollectedHeap", "_total_collections"}),
};

static struct member describe(const struct vmstructs *vm, const struct vm_field *field) {
    const char *type = field->type;
    while (text_starts_with(type, "const ") || text_starts_with(type, "volatile "))
        type = strchr(type, ' ') + 1;
    // Pointers are not listed among the types. Embedded structs are only ever offsets.
    uint64_t size;
    if (strchr(type, '*') || !vmstructs_type_size(vm, type, &size) || !size || size > 8)
        size = 8;
    return (struct member){
        .offset = field->is_static ? field->address : field->offset,
        .size = (uint8_t)size,
        .is_signed = text_starts_with(type, "int") || strcmp(type, "short") == 0,
    };
}

struct member jvm_member(const struct vmstructs *vm, const char *type, const char *name) {
    const struct vm_field *field = vmstructs_field(vm, type, name);
    return field ? describe(vm, field) : (struct member){0};
}

static struct error *lacks(const char *type, const char *field) {
    return error_new("unsupported", "the JVM's tables lack %s%s%s", type, *field ? "::" : "",
                     field);
}

static struct error *load_members(const struct vmstructs *vm, struct jvm_layout *layout) {
    for (const struct wanted *wanted = WANTED; wanted < WANTED + COUNT_OF(WANTED); wanted++) {
        const struct vm_field *field = NULL;
        for (size_t index = 0; !field && index < 3 && wanted->names[index][0]; index++)
            field = vmstructs_field(vm, wanted->names[index][0], wanted->names[index][1]);
        if (field)
            *(struct member *)((char *)layout + wanted->place) = describe(vm, field);
        else if (wanted->required)
            return lacks(wanted->names[0][0], wanted->names[0][1]);
    }
    return NULL;
}

static struct error *need_size(const struct vmstructs *vm, const char *type, uint64_t *size) {
    return vmstructs_type_size(vm, type, size) && *size ? NULL : lacks(type, "");
}

static struct error *check_variants(const struct jvm_layout *layout) {
    if (!layout->code_cache.heaps.size && !layout->code_cache.only_heap.size)
        return lacks("CodeCache", "_heaps");
    if (!layout->blob.code_begin.size && !layout->blob.code_offset.size)
        return lacks("CodeBlob", "_code_offset");
    if (!layout->nmethod.scopes_offset.size &&
        (!layout->nmethod.scopes_begin.size || layout->nmethod.immutable_data.size))
        return lacks("nmethod", "_scopes_data_offset");
    if (!layout->nmethod.immutable_data.size && !layout->nmethod.dependencies_offset.size)
        return lacks("nmethod", "_immutable_data");
    if (!layout->nmethod.metadata_offset.size &&
        !(layout->nmethod.mutable_data.size && layout->nmethod.relocation_size.size))
        return lacks("CodeBlob", "_mutable_data");
    return NULL;
}

struct error *jvm_layout_load(const struct vmstructs *vm, struct jvm_layout *layout) {
    *layout = (struct jvm_layout){.version = vmstructs_version(vm).major};
    TRY(load_members(vm, layout));
    TRY(need_size(vm, "HeapBlock", &layout->heap.block_header_size));
    TRY(need_size(vm, "PcDesc", &layout->pc_desc.size));
    TRY(need_size(vm, "ConstMethod", &layout->method.const_method_size));
    TRY(need_size(vm, "ConstantPool", &layout->method.pool_size));
    if (vmstructs_type_size(vm, "ConstantPoolCache", &layout->calls.header_size))
        vmstructs_type_size(vm, "ConstantPoolCacheEntry", &layout->calls.entry_size);
    const struct vm_field *body = vmstructs_field(vm, "Symbol", "_body");
    if (!body)
        return lacks("Symbol", "_body");
    layout->method.symbol_body = body->offset;
    return check_variants(layout);
}

uint64_t read_member(struct reader *reader, uint64_t object, struct member member) {
    if (!member.size)
        return 0;
    uint64_t value = read_integer(reader, object + member.offset, member.size);
    uint64_t sign = UINT64_C(1) << (8 * member.size - 1);
    return member.is_signed ? (value ^ sign) - sign : value;
}

uint32_t read_packed(struct reader *reader, const struct jvm_layout *layout, uint64_t *address) {
    // No table has this either. Since JDK 20 no byte of a number is zero.
    uint32_t excluded = layout->version >= 20, value = 0;
    for (unsigned shift = 0; shift <= 24; shift += 6) {
        uint32_t byte = (uint32_t)read_integer(reader, (*address)++, 1);
        value += (byte - excluded) << shift;
        if (byte < 192)
            break;
    }
    return value;
}

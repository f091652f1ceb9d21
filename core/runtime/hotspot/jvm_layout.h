// Where this JVM keeps what the walker reads. Variants are told apart by which fields exist.
#pragma once

#include "runtime/hotspot/vmstructs.h"
#include "unwind/reader.h"

struct member {
    uint64_t offset; // the address, for a static one
    uint8_t size;    // 0 when this JVM does not have it
    bool is_signed;
};

struct jvm_layout {
    struct {
        struct member heaps, only_heap, array_length, array_data;
    } code_cache;
    struct {
        struct member memory, segment_map, segment_shift, low, reserved_end, block_used;
        uint64_t block_header_size;
    } heap;
    struct {
        struct member name, size, frame_size, frame_complete, code_begin, code_offset, data_offset;
    } blob;
    struct {
        struct member method, compile_id, level, original_pc, stub_offset;
        struct member pcs_offset, dependencies_offset, scopes_begin, scopes_offset, immutable_data;
        struct member metadata_offset, mutable_data, relocation_size;
    } nmethod;
    struct {
        struct member pc_offset, scope_offset;
        uint64_t size;
    } pc_desc;
    struct {
        struct member const_method, constants, name_index, signature_index, code_size, flags;
        struct member holder, pool_length, class_name, pool_source_index, class_source_index;
        struct member symbol_length;
        uint64_t symbol_body, const_method_size, pool_size;
    } method;
    // What the interpreter has resolved, up to JDK 21.
    struct {
        struct member cache, length, codes, static_target, virtual_target;
        uint64_t header_size, entry_size;
    } calls;
    struct {
        struct member queue, buffer, used, codelet_size, codelet_description;
    } interpreter;
    struct {
        struct member return_address, anchor, sp, pc, fp;
    } entry;
    struct member collected_heap, collections;
    unsigned version;
};

// Fails with "unsupported", naming the first field that is missing.
MUST_CHECK struct error *jvm_layout_load(const struct vmstructs *vm, struct jvm_layout *layout);

// One field, with size 0 if this JVM does not have it.
struct member jvm_member(const struct vmstructs *vm, const char *type, const char *name);

uint64_t read_member(struct reader *reader, uint64_t object, struct member member);

// HotSpot's UNSIGNED5. Advances `*address`.
uint32_t read_packed(struct reader *reader, const struct jvm_layout *layout, uint64_t *address);

// The code cache: from a pc to the blob of code that holds it.
#pragma once

#include "runtime/hotspot/jvm_state.h"

enum blob_kind {
    BLOB_METHOD,
    BLOB_NATIVE_WRAPPER,
    BLOB_INTERPRETER,
    BLOB_ADAPTERS,
    BLOB_CONTINUATION_STUBS,
    BLOB_STUBS,
};

struct jvm_blob {
    struct sighting sighting;
    bool is_gone; // something else has been seen in its place
    enum blob_kind kind;
    const char *name;
    uint64_t start, code_start, code_end;
    uint32_t frame_size;    // in bytes, with the return address; 0 when it has none or many
    int32_t frame_complete; // from code_start

    // Of a method or a wrapper:
    uint64_t method, compile_id;
    uint64_t stubs_start; // where its deoptimisation handler is
    uint64_t pc_descs, pc_desc_count, scopes, metadata, dependencies;
    const struct symbol *label, *inclusive_label; // NULL until they were needed
    int32_t original_pc_offset;
    unsigned level;
};

MUST_CHECK struct error *jvm_find_code_heaps(struct jvm *jvm);

// NULL if no blob holds `pc`. The result is up to date for a sample at `time`.
struct jvm_blob *jvm_blob_at(struct jvm *jvm, uint64_t pc, uint64_t time);

// Whether the blob is still in place. The epoch changes when an unloading begins, so a method that
// has not been on a stack since then may be freed at any moment, with its classes. Data read
// through its pointers is valid only if this returns true both before and after the read.
bool jvm_blob_is_there_now(struct jvm *jvm, const struct jvm_blob *blob, uint64_t time);

static inline bool jvm_blob_is_method(const struct jvm_blob *blob) {
    return blob->kind == BLOB_METHOD || blob->kind == BLOB_NATIVE_WRAPPER;
}

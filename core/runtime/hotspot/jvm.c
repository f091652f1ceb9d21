#include "runtime/hotspot/jvm_state.h"

#include "base/memory.h"
#include "runtime/hotspot/jvm_blob.h"
#include "runtime/hotspot/jvm_locks.h"
#include "runtime/hotspot/jvm_method.h"

// A compiler at work for a minute needs less.
enum {
    MOST_CACHED = 8 << 20
};

static struct error *load(struct jvm *jvm, struct vm_exports exports, bool wants_locks) {
    struct vmstructs *vm = NULL;
    TRY(vmstructs_load(jvm->live, exports, &vm));
    struct error *error = jvm_layout_load(vm, &jvm->layout);
    if (!error) {
        jvm->threads = jvm_threads_open(vm, &jvm->layout, jvm->live);
        jvm_virtual_load(jvm, vm);
        if (wants_locks)
            jvm->locks = jvm_locks_open(jvm, vm);
        jvm_origins_load(vm, &jvm->layout, &jvm->origins);
    }
    struct vm_flag flag = {0};
    error_free(vmstructs_flag(vm, "DebugNonSafepoints", &flag));
    jvm->describes_all_code = flag.integer;
    vmstructs_free(vm);
    TRY(error);
    TRY(jvm_find_code_heaps(jvm));
    if (!exports.find(exports.context, "_ZN12StubCodeDesc5_listE", &jvm->stub_list))
        jvm->stub_list = 0;
    if (!exports.find(exports.context, "_ZN11VtableStubs6_tableE", &jvm->dispatch_stubs))
        jvm->dispatch_stubs = 0;
    jvm_epoch_start(&jvm->epoch, jvm->live, &jvm->layout, exports);
    return NULL;
}

struct error *jvm_open(const struct jvm_source *source, struct jvm **opened) {
    struct jvm *jvm = xcalloc(1, sizeof *jvm);
    jvm->live = source->live;
    jvm->pages = source->pages;
    jvm->wants_lines = source->wants_lines;
    struct error *error = load(jvm, source->exports, source->wants_locks);
    if (error)
        jvm_close(jvm);
    else
        *opened = jvm;
    return error;
}

static void drop_caches(struct jvm *jvm) {
    arena_free(&jvm->arena);
    vector_free(&jvm->new_blobs);
    id_map_free(&jvm->blobs);
    id_map_free(&jvm->sites);
    id_map_free(&jvm->methods);
    id_map_free(&jvm->blobs_by_stretch);
    jvm_forget_texts(jvm);
}

void jvm_close(struct jvm *jvm) {
    drop_caches(jvm);
    jvm_locks_close(jvm->locks);
    jvm_threads_close(jvm->threads);
    vector_free(&jvm->frameless);
    vector_free(&jvm->codelets);
    interner_free(&jvm->labels);
    buffer_free(&jvm->scratch);
    free(jvm);
}

struct jvm_threads *jvm_threads(const struct jvm *jvm) {
    return jvm->threads;
}

void jvm_begin_batch(struct jvm *jvm) {
    if (jvm->arena.total > MOST_CACHED)
        drop_caches(jvm);
    jvm_epoch_update(&jvm->epoch, jvm->live);
    // Two passes of the sweeper within one batch are not plausible, but over a capture they are.
    jvm->epoch.number += jvm->epoch.sweeps_unseen;
}

bool jvm_unloaded_meanwhile(struct jvm *jvm) {
    bool unloaded = jvm->has_read && jvm_epoch_update(&jvm->epoch, jvm->live);
    jvm->has_read = false;
    if (unloaded) {
        remote_cache_free(jvm->pages);
        // These blobs may be newer than the unloading, yet have been named from pages cached before
        // it.
        vector_each (blob, &jvm->new_blobs)
            (*blob)->is_gone = true;
    }
    jvm->new_blobs.count = 0;
    return unloaded;
}

const struct symbol *jvm_label(struct jvm *jvm, const struct symbol *label) {
    return symbol_keep_label(&jvm->labels, label);
}

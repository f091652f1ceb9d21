#include "runtime/hotspot/jvm_site.h"

#include "base/memory.h"
#include "runtime/hotspot/jvm_inlined.h"
#include "runtime/hotspot/jvm_method.h"
#include "runtime/hotspot/jvm_stub.h"
#include "runtime/labels.h"
#include "unwind/instruction.h"
#include "unwind/trace.h"

enum {
    DEEPEST_INLINING = 256,
    C2_LEVEL = 4
};

struct labels {
    const struct symbol *items[DEEPEST_INLINING];
    uint16_t count;
};

struct pc_desc {
    bool is_exact;
    uint64_t scope; // an offset into the scopes; 0 for none
};

// The first descriptor at or after `pc`. The list ends in one that lies beyond the code.
static struct pc_desc find_pc_desc(struct jvm *jvm, const struct jvm_blob *blob, uint64_t pc) {
    const __typeof__(jvm->layout.pc_desc) *fields = &jvm->layout.pc_desc;
    struct reader reader = jvm_reader(jvm);
    int64_t wanted = (int64_t)(pc - blob->code_start);
    uint64_t low = 0, high = blob->pc_desc_count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2, entry = blob->pc_descs + middle * fields->size;
        if ((int64_t)read_member(&reader, entry, fields->pc_offset) < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == blob->pc_desc_count)
        return (struct pc_desc){0};
    uint64_t entry = blob->pc_descs + low * fields->size;
    bool is_exact = (int64_t)read_member(&reader, entry, fields->pc_offset) == wanted;
    uint64_t scope = read_member(&reader, entry, fields->scope_offset);
    return (struct pc_desc){is_exact && scope, scope};
}

static const char *tier_of(const struct jvm_blob *blob) {
    return blob->kind == BLOB_NATIVE_WRAPPER ? "native" : blob->level >= C2_LEVEL ? "c2" : "c1";
}

// Each scope is its caller's offset, the index of its method and its bytecode index plus one.
static bool read_scopes(struct jvm *jvm, const struct jvm_blob *blob, uint64_t scope, uint64_t time,
                        struct labels *labels) {
    struct reader reader = jvm_reader(jvm);
    while (scope && labels->count < DEEPEST_INLINING) {
        uint64_t at = blob->scopes + scope;
        uint64_t caller = read_packed(&reader, &jvm->layout, &at);
        uint64_t index = read_packed(&reader, &jvm->layout, &at);
        int64_t bci = (int64_t)read_packed(&reader, &jvm->layout, &at) - 1;
        uint64_t address = read_word(&reader, blob->metadata + (index - 1) * WORD);
        const struct jvm_method *method = reader.failed ? NULL : jvm_method_at(jvm, address, time);
        if (!method || caller >= scope || (!caller && address != blob->method))
            return false;
        enum symbol_kind kind = caller ? SYMBOL_INLINED : SYMBOL_JIT;
        labels->items[labels->count++] = jvm_method_label(jvm, method, kind, tier_of(blob), bci);
        scope = caller;
    }
    return !scope;
}

static const struct symbol *label_method(struct jvm *jvm, struct jvm_blob *blob, uint64_t time) {
    const struct jvm_method *method = blob->label ? NULL : jvm_method_at(jvm, blob->method, time);
    if (method)
        blob->label = jvm_method_label(jvm, method, SYMBOL_JIT, tier_of(blob), INT32_MAX);
    return blob->label;
}

// On arm64, two registers are pushed around some calls into the VM.
static bool pops_pair(struct remote *code, uint64_t pc) {
    struct instruction next;
    if (!HAS_LINK_REGISTER || !ARM64_INSTRUCTIONS.read(code, pc, &next) || next.base != ARM64_SP)
        return false;
    return next.operation == OPERATION_SET ? next.subject == ARM64_SP && next.value == 2 * WORD
                                           : next.step == 2 * WORD;
}

static struct jvm_site *new_site(struct jvm *jvm, struct jvm_blob *blob, uint64_t pc, uint64_t time,
                                 bool is_bare) {
    if (!jvm_blob_is_there_now(jvm, blob, time))
        return NULL;
    const struct symbol *own =
        jvm_blob_is_method(blob) ? label_method(jvm, blob, time) : jvm_stub_label_at(jvm, blob, pc);
    struct pc_desc found = is_bare ? (struct pc_desc){0} : find_pc_desc(jvm, blob, pc);
    // In the prologue, the next descriptor is that of code which has not been reached.
    bool is_in_prologue = (int64_t)(pc - blob->code_start) < blob->frame_complete;
    struct labels labels;
    labels.count = 0;
    if (!own || !read_scopes(jvm, blob, is_in_prologue ? 0 : found.scope, time, &labels))
        return NULL;

    size_t size = labels.count * sizeof(const struct symbol *);
    struct jvm_site *site = arena_allocate(&jvm->arena, sizeof *site + size);
    site->blob = blob;
    site->own_label = own;
    site->is_safepoint = found.is_exact;
    site->follows_call =
        found.is_exact || (!is_bare && instruction_before_is_call(&jvm->pages->remote, pc));
    site->pops_after_call = !is_bare && pops_pair(&jvm->pages->remote, pc);
    site->label_count = labels.count;
    memcpy(site->labels, labels.items, size);
    return jvm_blob_is_there_now(jvm, blob, time) ? site : NULL;
}

static struct jvm_site *find_site(struct jvm *jvm, uint64_t pc, uint64_t time, bool is_bare) {
    uint64_t key = pc << 1 | is_bare;
    struct jvm_site *site = id_map_get_pointer(&jvm->sites, key);
    if (site && !site->blob->is_gone && site->blob->sighting.epoch == jvm->epoch.number)
        return site;
    struct jvm_blob *blob = jvm_blob_at(jvm, pc, time);
    if (!site || site->blob != blob) {
        site = blob ? new_site(jvm, blob, pc, time, is_bare) : NULL;
        id_map_set_pointer(&jvm->sites, key, site);
    }
    return site;
}

struct jvm_site *jvm_site_at(struct jvm *jvm, uint64_t pc, uint64_t time) {
    return pc > INT64_MAX ? NULL : find_site(jvm, pc, time, false);
}

struct jvm_site *jvm_interrupted_site_at(struct jvm *jvm, uint64_t pc, uint64_t time) {
    return find_site(jvm, pc, time, !jvm->describes_all_code);
}

const struct symbol *jvm_site_inclusive_label(struct jvm *jvm, const struct jvm_site *site,
                                              uint64_t time) {
    if (!site->blob->inclusive_label) {
        struct symbol label = *site->own_label;
        const char *inlined = jvm_inlined_methods(jvm, site->blob, time);
        label.includes = *inlined ? inlined : NULL;
        if (!jvm_blob_is_there_now(jvm, site->blob, time))
            return &LABEL_AMBIGUOUS;
        site->blob->inclusive_label = jvm_label(jvm, &label);
    }
    return site->blob->inclusive_label;
}

struct traced_blob {
    struct jvm *jvm;
    const struct jvm_blob *blob;
};

static uint32_t frame_size_at(void *context, uint64_t address) {
    const struct traced_blob *traced = context;
    return find_pc_desc(traced->jvm, traced->blob, address).is_exact ? traced->blob->frame_size : 0;
}

struct return_rule jvm_site_trace(struct jvm *jvm, struct jvm_site *site, uint64_t pc) {
    if (!site->is_traced) {
        struct traced_blob context = {jvm, site->blob};
        site->traced = trace_to_return(&(struct trace_request){
            .set = NATIVE_INSTRUCTIONS,
            .code = &jvm->pages->remote,
            .pc = pc,
            .start = site->blob->code_start,
            .end = site->blob->code_end,
            .frame_size_at = frame_size_at,
            .context = &context,
        });
        site->is_traced = true;
    }
    return site->traced;
}

// The layouts are those of src/objects/code.h, instruction-stream.h and deoptimization-data.h.
#include "runtime/v8/code.h"

#include "base/compare.h"
#include "base/memory.h"
#include "symbols/inlining.h"

enum {
    CODE_ALIGNMENT = 16,
    LARGEST_CODE = 1 << 20,
    CODE_KIND_MASK = 15,
    INSTRUCTIONS_CODE = 8,
    WRAPPED_SHARED = 8,
    MOST_INLINED = 1024,
    DEEPEST_INLINING = 64,
};

struct stored_inlining {
    uint64_t call;    // a packed position
    int32_t function; // an index in the literals, or -1 for the compiled function
    uint32_t padding;
};

// Up to Node.js 19, one object has both the instructions and what describes them.
static bool read_header(const struct v8 *v8, struct remote *memory, uint64_t address,
                        struct v8_code_header *header) {
    const struct v8_layout *layout = v8->layout;
    struct reader reader = {.memory = memory};
    if (v8_type(memory, address) != layout->type.instructions)
        return false;
    bool is_one = layout->type.instructions == layout->type.code;
    uint64_t code = is_one ? address : v8_field(&reader, address, INSTRUCTIONS_CODE);
    *header = (struct v8_code_header){
        .start =
            is_one ? code - 1 + layout->code.start : v8_field(&reader, code, layout->code.start),
        .size = v8_field32(&reader, code, layout->code.size),
        .kind = v8_field32(&reader, code, layout->code.flags) & CODE_KIND_MASK,
        .data = v8_field(&reader, code, layout->code.data),
        .positions = v8_field(&reader, code, layout->code.positions),
    };
    return !reader.failed && v8_type(memory, code) == layout->type.code;
}

static const struct v8_function *function_of(struct v8 *v8, struct remote *memory,
                                             const struct v8_code *code) {
    struct reader reader = {.memory = memory};
    uint64_t shared = v8_item(&reader, code->header.data, v8->layout->deoptimisation.shared);
    if (v8_type(memory, shared) != v8->layout->type.shared)
        shared = v8_field(&reader, shared, WRAPPED_SHARED);
    return v8_function_at(v8, memory, shared);
}

static bool has_same_header(const struct v8 *v8, struct remote *memory,
                            const struct v8_code *code) {
    struct v8_code_header now;
    return read_header(v8, memory, code->address, &now) &&
           memcmp(&now, &code->header, sizeof now) == 0;
}

static bool is_unchanged(struct v8 *v8, struct v8_code *code) {
    if (code->batch == v8->batch)
        return true;
    if (!has_same_header(v8, v8->pages, code))
        return false;
    if (code->kind >= V8_MAGLEV && function_of(v8, v8->pages, code) != code->function)
        return false;
    code->batch = v8->batch;
    return true;
}

static enum v8_code_kind kind_of(const struct v8_layout *layout, uint64_t kind) {
    if (kind - layout->baseline_kind <= V8_TURBOFAN - V8_BASELINE)
        return (enum v8_code_kind)(V8_BASELINE + kind - layout->baseline_kind);
    return kind == layout->regexp_kind ? V8_REGEXP : V8_OTHER_CODE;
}

static void read_inlined(struct v8 *v8, struct v8_code *code) {
    struct reader reader = {.memory = v8->live};
    uint64_t literals = v8_item(&reader, code->header.data, v8->layout->deoptimisation.literals);
    struct v8_bytes table = v8_read_bytes(
        v8, v8_item(&reader, code->header.data, v8->layout->deoptimisation.inlinings), &v8->arena);
    const struct stored_inlining *stored = (const void *)table.bytes;
    code->inlined_count = lesser(table.size / sizeof *stored, MOST_INLINED);
    code->inlined = arena_allocate(&v8->arena, code->inlined_count * sizeof *code->inlined);
    for (size_t index = 0; index < code->inlined_count; index++) {
        const struct v8_function *function = code->function;
        if (stored[index].function >= 0) {
            uint64_t shared = v8_item(&reader, literals, (uint32_t)stored[index].function);
            function = v8_function_at(v8, v8->live, shared & ~(uint64_t)V8_WEAK);
        }
        code->inlined[index] =
            (struct v8_inlined){function, v8_position_unpack(stored[index].call)};
    }
}

// Returns the cached code at `address`, or reads it. It reads live memory, and checks the header
// before and after, because cached pages may be from different moments.
static struct v8_code *code_at(struct v8 *v8, uint64_t address,
                               const struct v8_code_header *header) {
    struct v8_code *code = id_map_get_pointer(&v8->codes, address);
    if (code && is_unchanged(v8, code))
        return code;
    code = arena_allocate(&v8->arena, sizeof *code);
    *code = (struct v8_code){.address = address,
                             .header = *header,
                             .batch = v8->batch,
                             .kind = kind_of(v8->layout, header->kind)};
    if (!has_same_header(v8, v8->live, code))
        return NULL;
    if (code->kind >= V8_MAGLEV) {
        code->function = function_of(v8, v8->live, code);
        read_inlined(v8, code);
    }
    if (code->kind >= V8_MAGLEV || (code->kind == V8_BASELINE && v8->wants_lines))
        code->positions = v8_read_bytes(v8, header->positions, &v8->arena);
    if (!has_same_header(v8, v8->live, code))
        return NULL;
    id_map_set_pointer(&v8->codes, address, code);
    return code;
}

// Searches back from `pc` for the header of its code. The frame's function cannot lead there, since
// a function points only to its newest code.
static struct v8_code *find_code(struct v8 *v8, uint64_t pc) {
    struct reader reader = v8_reader(v8);
    struct v8_code_header header;
    for (uint64_t back = pc % CODE_ALIGNMENT; back < LARGEST_CODE && !reader.failed;
         back += CODE_ALIGNMENT) {
        uint64_t address = pc - back + 1;
        if (v8_is_object(v8_field(&reader, address, 0)) &&
            read_header(v8, v8->pages, address, &header))
            return pc - header.start < header.size ? code_at(v8, address, &header) : NULL;
    }
    return NULL;
}

struct v8_site *v8_site_at(struct v8 *v8, uint64_t pc) {
    struct v8_site *site = id_map_get_pointer(&v8->sites, pc);
    if (site && is_unchanged(v8, site->code))
        return site;
    struct v8_code *code = find_code(v8, pc);
    if (!code)
        return NULL;
    site = arena_allocate(&v8->arena, sizeof *site);
    *site = (struct v8_site){.code = code, .offset = pc - code->header.start};
    id_map_set_pointer(&v8->sites, pc, site);
    return site;
}

static const char *list_inlined(struct v8 *v8, const struct v8_code *code) {
    SCOPED(inlined_list_free) struct inlined_list list = {0};
    for (size_t index = 0; index < code->inlined_count; index++) {
        const struct v8_function *function = code->inlined[index].function;
        inlined_list_add(&list, function ? function->name : INLINED_UNLISTED);
    }
    return code->inlined_count ? interner_keep(&v8->labels, inlined_list_finish(&list)) : NULL;
}

// Returns how many labels there are, which is 0 where the tables do not say.
static size_t label_inlined(struct v8 *v8, const struct v8_site *site, struct symbol outermost,
                            const struct symbol **labels) {
    const struct v8_code *code = site->code;
    struct v8_position position = v8_position_find(v8->layout, code->positions, site->offset);
    struct symbol label = {.kind = SYMBOL_INLINED, .tier = outermost.tier};
    size_t count = 0;
    while (position.inlining) {
        if (position.inlining > code->inlined_count || count == DEEPEST_INLINING)
            return 0;
        const struct v8_inlined *callee = &code->inlined[position.inlining - 1];
        if (!callee->function)
            return 0;
        labels[count++] = v8_function_label(v8, callee->function, label, position.offset);
        position = callee->call;
    }
    labels[count++] = v8_function_label(v8, code->function, outermost, position.offset);
    return code->positions.size ? count : 0;
}

void v8_site_label(struct v8 *v8, struct v8_site *site, const struct v8_function *function) {
    static const char *const tiers[] = {
        [V8_BASELINE] = "baseline", [V8_MAGLEV] = "maglev", [V8_TURBOFAN] = "optimized"};
    const struct v8_code *code = site->code;
    struct symbol label = {.kind = SYMBOL_JIT, .tier = tiers[code->kind]};
    const struct symbol *labels[DEEPEST_INLINING + 1];
    size_t count = code->kind == V8_BASELINE ? 0 : label_inlined(v8, site, label, labels);
    if (!count) {
        uint32_t position = V8_NO_POSITION;
        if (code->kind == V8_BASELINE)
            position = v8_position_in_baseline(v8, v8_bytecode_in(v8, code->header.data),
                                               code->positions, site->offset);
        else
            label.includes = list_inlined(v8, code);
        labels[count++] = v8_function_label(v8, function, label, position);
    }
    site->labels = (void *)arena_copy(&v8->arena, (const void *)labels, count * sizeof(void *));
    site->label_count = count;
    site->function = function;
}

#include "runtime/openj9/body.h"

#include "base/clock.h"
#include "base/compare.h"
#include "base/memory.h"
#include "symbols/inlining.h"

enum {
    BUCKET_BYTES = 512,
    LAST_IN_BUCKET = 1,
    MOST_IN_BUCKET = 64,
    LARGEST_FRAME_SLOTS = 1 << 17,

    HAS_LONG_OFFSETS = 2,
    IS_REMNANT = 4, // what is left of a freed body, which only jumps to its successor

    ATLAS_POINTER_MAP = 8,
    ATLAS_MAP_BYTES = 18,
    ATLAS_SIZE = 32,
    CALL_SIZE = 16,
    DEEPEST_INLINING = 256,
    MOST_CALLS = 4096,
    LONGEST_PROLOGUE = 512,
};

// The part of J9JITExceptionTable that starts at its method.
struct metadata {
    uint64_t method, start, warm_end, cold_start, end, frame_slots;
    uint64_t unused[2], flags, saved_registers, atlas, inlined;
};

_Static_assert(offsetof(struct metadata, inlined) == J9_BODY_INLINED - J9_BODY_METHOD, "layout");

static const char *read_tier(struct j9_vm *vm, const struct j9_body *body) {
    static const char *const levels[] = {"no-opt", "cold", "warm", "hot", "very-hot", "scorching"};
    struct reader reader = j9_reader(vm);
    uint64_t level = read_integer(&reader, body->metadata + vm->layout.hotness, sizeof(int32_t));
    if (j9_method_is_native(body->method))
        return "native";
    return vm->layout.hotness && level < COUNT_OF(levels) ? levels[level] : NULL;
}

static bool is_same(const struct j9_body *left, const struct j9_body *right) {
    return left->method == right->method && left->start == right->start &&
           left->warm_end == right->warm_end && left->end == right->end &&
           left->frame_size == right->frame_size && left->atlas == right->atlas;
}

static bool holds(const struct j9_body *body, uint64_t pc) {
    return (pc >= body->start && pc < body->warm_end) ||
           (body->cold_start && pc >= body->cold_start && pc < body->end);
}

static struct j9_body *read_body(struct j9_vm *vm, uint64_t address, uint64_t pc, uint64_t time) {
    struct metadata read;
    if (!remote_read(vm->pages, address + J9_BODY_METHOD, &read, sizeof read) ||
        read.frame_slots > LARGEST_FRAME_SLOTS)
        return NULL;
    struct j9_body now = {.metadata = address,
                          .start = read.start,
                          .warm_end = read.warm_end,
                          .cold_start = read.cold_start,
                          .end = read.end,
                          .frame_size = read.frame_slots * WORD,
                          .flags = read.flags,
                          .atlas = read.flags & IS_REMNANT ? 0 : read.atlas,
                          .inlined = read.inlined};
    if (!holds(&now, pc))
        return NULL;
    now.method = j9_method_at(vm, read.method, time);
    if (!now.method)
        return NULL;
    struct j9_body *known = id_map_get_pointer(&vm->bodies, address);
    if (!known || !is_same(known, &now)) {
        if (known)
            known->is_gone = true;
        known = arena_allocate(&vm->arena, sizeof *known);
        *known = now;
        known->sighting.first_read = clock_now();
        known->label = j9_method_label(vm, now.method, SYMBOL_JIT, read_tier(vm, known), J9_NO_BCI);
        id_map_set_pointer(&vm->bodies, address, known);
    }
    j9_confirm(&known->sighting, &vm->code, time);
    return known;
}

static bool is_in_place(const struct j9_vm *vm, const struct j9_body *body) {
    return body && !body->is_gone && body->sighting.epoch == vm->code.number;
}

// A bucket holds either its only entry, or a pointer to an array of entries. The last entry has its
// lowest bit set.
struct j9_body *j9_body_at(struct j9_vm *vm, uint64_t pc, uint64_t time) {
    const struct j9_code_table *table = j9_code_table_of(vm, pc);
    if (!table)
        return NULL;
    vm->has_read = true;
    struct reader reader = j9_reader(vm);
    uint64_t at = table->buckets + (pc - table->start) / BUCKET_BYTES * WORD;
    uint64_t entry = read_word(&reader, at);
    if (!(entry & LAST_IN_BUCKET))
        at = entry;
    for (int count = 0; at && count < MOST_IN_BUCKET; count++, at += WORD) {
        entry = read_word(&reader, at);
        uint64_t address = entry & ~(uint64_t)LAST_IN_BUCKET;
        struct j9_body *body = id_map_get_pointer(&vm->bodies, address);
        if (!is_in_place(vm, body))
            body = read_body(vm, address, pc, time);
        if (body && holds(body, pc))
            return body;
        if (!address || entry & LAST_IN_BUCKET)
            break;
    }
    return NULL;
}

// A bytecode index within an inlined call. A `call` of -1 stands for the body's own method.
struct position {
    int32_t call, bci;
};

static struct position position_of(uint64_t word) {
    return (struct position){(int32_t)((uint32_t)word << 17) >> 19, (int32_t)word >> 15};
}

// Finds the position of `pc` in the body's stack maps. The maps are sorted by code offset, and each
// applies until the next one starts. A short map, whose lowest bit is set, holds only a position.
// The others also describe the frame for the garbage collector, and vary in size.
static bool find_position(struct j9_vm *vm, const struct j9_body *body, uint64_t pc,
                          struct position *position) {
    struct reader reader = j9_reader(vm);
    uint64_t count = read_integer(&reader, body->atlas + J9_ATLAS_MAP_COUNT, 2);
    uint64_t map_bytes = read_integer(&reader, body->atlas + ATLAS_MAP_BYTES, 2);
    bool has_pointer_maps = read_word(&reader, body->atlas + ATLAS_POINTER_MAP);
    size_t offset_size = body->flags & HAS_LONG_OFFSETS ? sizeof(uint32_t) : sizeof(uint16_t);
    bool is_found = false;
    for (uint64_t at = body->atlas + ATLAS_SIZE + map_bytes; count-- && !reader.failed;) {
        if (read_integer(&reader, at, offset_size) > pc - body->start)
            break;
        uint64_t word = read_integer(&reader, at + offset_size, sizeof(uint32_t));
        *position = position_of(word);
        is_found = true;
        at += offset_size + sizeof(uint32_t);
        if (word & 1)
            continue;
        at += 2 * sizeof(uint32_t);
        if (has_pointer_maps && read_integer(&reader, at - 1, 1) & 0x80)
            at += 1 + read_integer(&reader, at, 1);
        at += map_bytes;
        if (read_integer(&reader, at - 1, 1) & 0x80)
            at += map_bytes;
    }
    return is_found && !reader.failed;
}

// The size of one record of an inlined call. These records lie just before the stack atlas.
static uint64_t call_size(struct reader *reader, const struct j9_body *body) {
    return CALL_SIZE + read_integer(reader, body->atlas + ATLAS_MAP_BYTES, 2);
}

static struct j9_site *new_site(struct j9_vm *vm, struct j9_body *body, uint64_t pc,
                                uint64_t time) {
    struct position position = {-1, J9_NO_BCI};
    if (!body->atlas || !find_position(vm, body, pc, &position))
        position = (struct position){-1, J9_NO_BCI};
    struct j9_site head = {body, body->method, position.bci, 0};
    const struct symbol *labels[DEEPEST_INLINING + 1];
    struct reader reader = j9_reader(vm);
    while (position.call >= 0 && body->inlined) {
        uint64_t call = body->inlined + (uint64_t)position.call * call_size(&reader, body);
        const struct j9_method *method = j9_method_at(vm, read_word(&reader, call), time);
        if (!method || head.label_count == DEEPEST_INLINING)
            return NULL;
        if (!head.label_count)
            head.caller = method;
        labels[head.label_count++] =
            j9_method_label(vm, method, SYMBOL_INLINED, body->label->tier, position.bci);
        position = position_of(read_integer(&reader, call + WORD, sizeof(uint32_t)));
    }
    labels[head.label_count++] =
        j9_method_label(vm, body->method, SYMBOL_JIT, body->label->tier, position.bci);
    size_t size = head.label_count * sizeof(const struct symbol *);
    struct j9_site *site = arena_allocate(&vm->arena, sizeof *site + size);
    *site = head;
    memcpy(site->labels, labels, size);
    return site;
}

const struct j9_site *j9_site_at(struct j9_vm *vm, uint64_t return_address, uint64_t time) {
    struct j9_site *site = id_map_get_pointer(&vm->sites, return_address);
    if (site && is_in_place(vm, site->body))
        return site;
    struct j9_body *body = j9_body_at(vm, return_address - 1, time);
    if (!site || site->body != body) {
        site = body ? new_site(vm, body, return_address - 1, time) : NULL;
        id_map_set_pointer(&vm->sites, return_address, site);
    }
    return site;
}

const struct symbol *j9_body_inclusive_label(struct j9_vm *vm, struct j9_body *body,
                                             uint64_t time) {
    if (body->inclusive_label)
        return body->inclusive_label;
    struct inlined_list list = {0};
    struct reader reader = j9_reader(vm);
    uint64_t size = call_size(&reader, body), count = 0;
    if (body->inlined && body->atlas > body->inlined)
        count = (body->atlas - body->inlined) / size;
    for (uint64_t index = 0; index < count && index < MOST_CALLS; index++) {
        uint64_t address = read_word(&reader, body->inlined + index * size);
        const struct j9_method *method = j9_method_at(vm, address, time);
        if (method != body->method && address != UINT64_MAX) // UINT64_MAX marks an unloaded class
            inlined_list_add(&list, method ? method->name : INLINED_UNLISTED);
    }
    struct symbol label = *body->label;
    const char *names = inlined_list_finish(&list);
    label.includes = *names ? interner_keep(&vm->labels, names) : NULL;
    inlined_list_free(&list);
    return body->inclusive_label = symbol_keep_label(&vm->labels, &label);
}

// Encodes the instruction that allocates a frame, and returns its size. On x86-64 it is `sub rsp,
// N`. On arm64 it is `sub x20, x20, N`, where N includes the slot of the return address.
static size_t encode_frame_making(uint64_t frame_size, uint8_t code[static 7]) {
    if (HAS_LINK_REGISTER) {
        uint32_t instruction = 0xd1000294 | (uint32_t)((frame_size + WORD) & 0xfff) << 10;
        memcpy(code, &instruction, sizeof instruction);
        return sizeof instruction;
    }
    bool is_short = frame_size <= INT8_MAX;
    memcpy(code, (uint8_t[]){0x48, is_short ? 0x83 : 0x81, 0xec}, 3);
    memcpy(code + 3, &(uint32_t){(uint32_t)frame_size}, sizeof(uint32_t));
    return is_short ? 4 : 7;
}

// The number of bytes up to the end of the instruction that allocates the frame, or 0.
static size_t measure_prologue(struct j9_vm *vm, const struct j9_body *body) {
    uint8_t prologue[LONGEST_PROLOGUE], wanted[7];
    size_t size = lesser(body->warm_end - body->start, sizeof prologue);
    if (!remote_read(vm->pages, body->start, prologue, size))
        return 0;
    size_t wanted_size = encode_frame_making(body->frame_size, wanted);
    const uint8_t *found = memmem(prologue, size, wanted, wanted_size);
    return found ? (size_t)(found - prologue) + wanted_size : 0;
}

bool j9_body_is_framed_at(struct j9_vm *vm, struct j9_body *body, uint64_t pc) {
    if (!body->framed_from)
        body->framed_from = body->start + measure_prologue(vm, body);
    struct reader reader = j9_reader(vm);
    uint64_t next = read_integer(&reader, pc, HAS_LINK_REGISTER ? 4 : 1);
    bool is_returning = next == FOR_THIS_MACHINE(0xc3, 0xd65f03c0);
    bool is_in_prologue = pc >= body->start && pc < body->framed_from;
    return !(body->flags & IS_REMNANT) && !is_in_prologue && !is_returning;
}

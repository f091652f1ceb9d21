#include "unwind/native.h"

#include "base/arena.h"
#include "base/id_map.h"
#include "base/memory.h"
#include "elf/elf_facts.h"
#include "unwind/cfi.h"
#include "unwind/instruction.h"
#include "unwind/lost_frame_pointer.h"
#include "unwind/trace.h"

enum {
    ENTRY_CODE_SIZE = 64,
    LARGEST_FRAMELESS = 64 * WORD,
    LARGEST_FIRST_FRAME = 6 * WORD,
};

// What was read off the code at an address that no table covers.
struct traced {
    struct return_rule rule;
    uint64_t before, after; // bytes of the function on either side
    bool keeps_frame_pointer, is_signal_return;
};

struct unwind_file {
    struct cfi_table *cfi;
    struct cfi_table *debug_cfi; // NULL until the first lacks a row
    struct id_map traced;        // by the file's own address
    struct arena arena;
};

static void release_file(void *untyped) {
    struct unwind_file *file = untyped;
    cfi_table_free(file->cfi);
    cfi_table_free(file->debug_cfi);
    id_map_free(&file->traced);
    arena_free(&file->arena);
    free(file);
}

static struct unwind_file *file_of(struct elf_image *image) {
    struct unwind_file *file = elf_image_companion(image, release_file);
    if (!file) {
        file = xcalloc(1, sizeof *file);
        file->cfi = cfi_table_new(image);
        elf_image_add_companion(image, file, release_file);
    }
    return file;
}

bool native_has_table(const struct code_region *region) {
    uint64_t address;
    return elf_image_address_of_offset(region->image, region->file_offset, &address) &&
           cfi_table_find(file_of(region->image)->cfi, address);
}

static const struct cfi_row *
find_debug_row(struct unwind_file *file, const struct code_region *region, uint64_t file_address) {
    if (!file->debug_cfi)
        file->debug_cfi = cfi_table_new_for_debugging(region->image);
    return cfi_table_find(file->debug_cfi, file_address);
}

// .debug_frame also covers assembly code that switches stacks, for which its rules are often wrong.
// So they must lead to code.
static enum cfi_outcome step_by_debug_row(struct unwind_file *file, struct walk *walk,
                                          const struct code_region *region, uint64_t file_address,
                                          struct frame *caller) {
    const struct cfi_row *row = find_debug_row(file, region, file_address);
    if (!row)
        return CFI_FAILED;
    enum cfi_outcome outcome = cfi_step(file->debug_cfi, row, &walk->frame, &walk->stack, caller);
    struct code_region of_caller;
    if (outcome == CFI_STEPPED && !walk->find_code(walk->context, frame_pc(caller) - 1, &of_caller))
        return CFI_FAILED;
    return outcome;
}

// A rule that no table vouches for must lead to just after a call.
static bool try_rule(struct walk *walk, struct return_rule rule) {
    struct frame caller;
    struct code_region region;
    if (!frame_return(&walk->frame, rule, &walk->stack, &caller) ||
        !walk->find_code(walk->context, frame_pc(&caller) - 1, &region) ||
        !instruction_before_is_call(walk->memory, frame_pc(&caller)))
        return false;
    walk->frame = caller;
    return true;
}

// Code that always keeps frame pointers may also return to places that follow no call.
bool native_follow_frame_pointer(struct walk *walk) {
    struct frame caller;
    struct code_region region;
    if (!frame_return(&walk->frame, FRAME_POINTER_RULE, &walk->stack, &caller) ||
        !walk->find_code(walk->context, frame_pc(&caller) - 1, &region))
        return walk_break(walk, "[broken: no frame pointer]");
    walk->frame = caller;
    walk->frame.sp_is_estimate = HAS_LINK_REGISTER;
    return true;
}

// Whether a return address may lie below the frame pointer. This spares most frames the tracing.
static bool may_be_frameless(struct walk *walk) {
    struct frame caller;
    struct code_region region;
    struct return_rule rule = {.base = REGISTER_SP, .offset = WORD, .saved_pc = -WORD};
    for (; rule.offset <= LARGEST_FRAMELESS; rule.offset += WORD) {
        if (frame_sp(&walk->frame) + (uint64_t)rule.offset > frame_fp(&walk->frame) ||
            !frame_return(&walk->frame, rule, &walk->stack, &caller))
            return false;
        if (walk->find_code(walk->context, frame_pc(&caller) - 1, &region))
            return true;
    }
    return false;
}

static struct trace_request trace_within(const struct walk *walk,
                                         const struct code_region *region) {
    return (struct trace_request){.set = NATIVE_INSTRUCTIONS,
                                  .code = walk->memory,
                                  .pc = frame_pc(&walk->frame),
                                  .start = region->start,
                                  .end = region->end};
}

static struct return_rule trace_generated(const struct walk *walk,
                                          const struct code_region *region) {
    struct trace_request request = trace_within(walk, region);
    struct return_rule rule = trace_to_return(&request);
    return frame_link_is_stale(&walk->frame, rule, region->start, region->end) ? NO_RETURN_RULE
                                                                               : rule;
}

// The frame pointer would skip the caller of a half-built frame, and of a method that has none.
// Some JITs leave it out of leaves, and also of short methods that make a call or two.
static bool step_generated(struct walk *walk, const struct code_region *region) {
    if (walk->stop_at_jit)
        return walk_break(walk, "[truncated]");
    if (walk->frame.interrupted || (!HAS_LINK_REGISTER && may_be_frameless(walk))) {
        struct return_rule rule = trace_generated(walk, region);
        bool is_frameless = rule.base == REGISTER_SP && !rule.saved_fp;
        if ((walk->frame.interrupted || is_frameless) && try_rule(walk, rule))
            return true;
    }
    return native_follow_frame_pointer(walk);
}

// musl's clone() has no table, and no symbol in the shared library. A new thread takes its argument
// off its empty stack and calls its function, with exactly these instructions.
static bool is_in_musl_clone(const struct walk *walk, uint64_t return_address) {
    static const uint8_t x86_64[] = {0x31, 0xed, 0x5f, 0x41, 0xff, 0xd1};
    static const uint8_t arm64[] = {0xe1, 0x03, 0xc1, 0xa8, 0x20, 0x00, 0x3f, 0xd6};
    uint8_t code[sizeof arm64];
    size_t size = HAS_LINK_REGISTER ? sizeof arm64 : sizeof x86_64;
    return remote_read(walk->memory, return_address - size, code, size) &&
           memcmp(code, HAS_LINK_REGISTER ? arm64 : x86_64, size) == 0;
}

// The function that clone() calls never returns, so tracing cannot find its small frame.
static bool is_first_of_musl_thread(struct walk *walk) {
    struct frame caller;
    struct code_region region;
    struct return_rule rule = {.base = REGISTER_SP, .offset = WORD, .saved_pc = -WORD};
    for (; rule.offset <= LARGEST_FIRST_FRAME; rule.offset += WORD)
        if (frame_return(&walk->frame, rule, &walk->stack, &caller) &&
            walk->find_code(walk->context, frame_pc(&caller) - 1, &region))
            return is_in_musl_clone(walk, frame_pc(&caller));
    return false;
}

static const struct traced *trace_once(struct unwind_file *file, const struct walk *walk,
                                       const struct code_region *region, uint64_t file_address) {
    uint64_t pc = frame_pc(&walk->frame), file_pc = file_address + !walk->frame.interrupted;
    struct traced *traced = id_map_get_pointer(&file->traced, file_pc);
    if (traced)
        return traced;
    traced = arena_allocate(&file->arena, sizeof *traced);
    id_map_set_pointer(&file->traced, file_pc, traced);

    struct trace_request request = trace_within(walk, region);
    struct elf_function function;
    if (elf_image_find_function(region->image, file_address, &function)) {
        request.start = pc - (file_pc - function.start);
        request.end = pc + (function.end - file_pc);
        traced->keeps_frame_pointer =
            request.set->has_set_frame_pointer(walk->memory, request.start, pc);
    }
    traced->rule = trace_to_return(&request);
    traced->before = pc - request.start;
    traced->after = request.end - pc;
    // A sample in the trampoline's system call is just past its last instruction.
    traced->is_signal_return = HAS_LINK_REGISTER && (arm64_is_signal_return(walk->memory, pc) ||
                                                     arm64_is_signal_return(walk->memory, pc - 4));
    return traced;
}

// The traced rule, unless it relies on a link register that may point into this same function.
// Without a symbol the function's bounds are not known. But if no unwind table covers it, a link
// into code that a table does cover must lead to another function.
static struct return_rule traced_rule(struct unwind_file *file, const struct walk *walk,
                                      const struct code_region *region, uint64_t file_address) {
    const struct traced *traced = trace_once(file, walk, region, file_address);
    uint64_t pc = frame_pc(&walk->frame);
    if (!frame_link_is_stale(&walk->frame, traced->rule, pc - traced->before, pc + traced->after))
        return traced->rule;
    uint64_t link = without_signature(walk->frame.registers[traced->rule.pc_register]);
    bool is_elsewhere = !cfi_table_find(file->cfi, file_address) &&
                        cfi_table_find(file->cfi, file_address + (link - 1 - pc));
    return is_elsewhere ? traced->rule : NO_RETURN_RULE;
}

static bool leave_signal_frame(struct walk *walk) {
    struct frame interrupted;
    if (!frame_before_signal(&walk->frame, &walk->stack, &interrupted))
        return walk_break(walk, "[broken: no unwind table]");
    // The handler returns to the trampoline's first instruction, which follows no call.
    walk->frames.items[walk->frames.count - 1].address += !walk->frame.interrupted;
    walk->frame = interrupted;
    return true;
}

static bool step_without_table(struct unwind_file *file, struct walk *walk,
                               const struct code_region *region, uint64_t file_address) {
    // The dynamic loader's own first instructions have no table.
    uint64_t entry = elf_image_entry_point(region->image);
    if (entry && file_address - entry < ENTRY_CODE_SIZE && !walk->frame.interrupted) {
        walk->rooted = true;
        return false;
    }
    const struct traced *traced = trace_once(file, walk, region, file_address);
    if (traced->is_signal_return)
        return leave_signal_frame(walk);
    if (has_lost_frame_pointer(walk) && traced->keeps_frame_pointer)
        find_lost_frame_pointer(walk, frame_pc(&walk->frame) - traced->before);
    if (find_debug_row(file, region, file_address)) {
        struct frame caller;
        enum cfi_outcome outcome = CFI_ROOT;
        if (!is_in_musl_clone(walk, frame_pc(&walk->frame)))
            outcome = step_by_debug_row(file, walk, region, file_address, &caller);
        walk->rooted = outcome == CFI_ROOT;
        if (outcome == CFI_STEPPED)
            walk->frame = caller;
        if (outcome != CFI_FAILED)
            return outcome == CFI_STEPPED;
    }
    if (try_rule(walk, traced_rule(file, walk, region, file_address)))
        return true;
    walk->rooted = is_first_of_musl_thread(walk);
    if (walk->rooted)
        return false;
    if (traced->keeps_frame_pointer)
        return native_follow_frame_pointer(walk);
    return walk_break(walk, "[broken: no unwind table]");
}

static void add_address(struct walk *walk, bool is_exact) {
    uint64_t address = frame_pc(&walk->frame) + (is_exact && walk->frames.count);
    vector_push(&walk->frames, (struct walked_frame){.address = address});
}

bool native_step(struct walk *walk) {
    bool interrupted = walk->frame.interrupted;
    struct code_region region;
    if (!walk->find_code(walk->context, frame_pc(&walk->frame) - !interrupted, &region)) {
        // Anything but the sampled pc may be the target's data, which must not be stored.
        if (!walk->frames.count)
            add_address(walk, true);
        return walk_break(walk, "[broken: not a code address]");
    }
    uint64_t file_address;
    if (!region.image ||
        !elf_image_address_of_offset(region.image, region.file_offset, &file_address)) {
        add_address(walk, interrupted);
        return step_generated(walk, &region);
    }

    struct unwind_file *file = file_of(region.image);
    const struct cfi_row *row = cfi_table_find(file->cfi, file_address);
    // A handler returns to the first instruction of the trampoline, which follows no call.
    add_address(walk, interrupted || (row && cfi_row_is_signal_frame(row)));
    if (!row)
        return step_without_table(file, walk, &region, file_address);

    uint64_t start, end;
    if (has_lost_frame_pointer(walk) && cfi_row_has_frame_record(row) &&
        elf_image_find_bounds(region.image, file_address, &start, &end))
        find_lost_frame_pointer(walk,
                                frame_pc(&walk->frame) - !interrupted - (file_address - start));
    struct frame caller;
    enum cfi_outcome outcome = cfi_step(file->cfi, row, &walk->frame, &walk->stack, &caller);
    if (outcome == CFI_FAILED)
        return walk_break(walk, "[broken: unwind table]");
    // A frame that was found by its frame pointer may have used that register for something else.
    if (outcome == CFI_STEPPED && walk->frame.sp_is_estimate &&
        !walk->find_code(walk->context, frame_pc(&caller) - 1, &region))
        return walk_break(walk, "[broken: no frame pointer]");
    walk->rooted = outcome == CFI_ROOT;
    if (outcome == CFI_STEPPED)
        walk->frame = caller;
    return outcome == CFI_STEPPED;
}

static const struct cfi_row *find_any_row(struct unwind_file *file,
                                          const struct code_region *region, uint64_t file_address,
                                          const struct cfi_table **table) {
    const struct cfi_row *row = cfi_table_find(file->cfi, file_address);
    *table = file->cfi;
    if (row)
        return row;
    row = find_debug_row(file, region, file_address);
    *table = file->debug_cfi;
    return row;
}

static bool is_above_frame_record(const struct frame *frame, uint64_t sp) {
    return sp == frame_fp(frame) + 2 * WORD;
}

static enum skipped_caller step_frameless_by_row(struct walk *walk, const struct cfi_table *table,
                                                 const struct cfi_row *row) {
    if (cfi_row_has_frame_record(row))
        return CALLER_IN_CHAIN;
    struct frame caller;
    if (cfi_row_is_signal_frame(row) ||
        cfi_step(table, row, &walk->frame, &walk->stack, &caller) != CFI_STEPPED)
        return CALLER_UNKNOWN;
    if (is_above_frame_record(&walk->frame, frame_sp(&caller)))
        return CALLER_IN_CHAIN;
    walk->frame = caller;
    return CALLER_FOUND;
}

static enum skipped_caller step_frameless_by_rule(struct walk *walk, struct return_rule rule) {
    uint64_t sp = frame_sp(&walk->frame) + (uint64_t)(int64_t)rule.offset;
    if (rule.base != REGISTER_SP || is_above_frame_record(&walk->frame, sp))
        return CALLER_IN_CHAIN;
    if (try_rule(walk, rule))
        return CALLER_FOUND;
    return walk->stack.overrun && !rule.assumes_tail_call ? CALLER_UNKNOWN : CALLER_IN_CHAIN;
}

enum skipped_caller native_step_if_frameless(struct walk *walk) {
    struct code_region region;
    struct return_rule rule;
    uint64_t file_address, address = frame_pc(&walk->frame) - !walk->frame.interrupted;
    if (walk->find_rule && walk->find_rule(walk->context, address, &rule))
        return step_frameless_by_rule(walk, rule);
    if (!walk->find_code(walk->context, address, &region))
        return CALLER_IN_CHAIN;
    if (!region.image ||
        !elf_image_address_of_offset(region.image, region.file_offset, &file_address))
        return may_be_frameless(walk) ? step_frameless_by_rule(walk, trace_generated(walk, &region))
                                      : CALLER_IN_CHAIN;
    struct unwind_file *file = file_of(region.image);
    const struct cfi_table *table;
    const struct cfi_row *row = find_any_row(file, &region, file_address, &table);
    if (row)
        return step_frameless_by_row(walk, table, row);
    return step_frameless_by_rule(walk, traced_rule(file, walk, &region, file_address));
}

bool native_calls_frameless(const struct code_region *region) {
    uint64_t address;
    if (HAS_LINK_REGISTER || !region->image ||
        !elf_image_address_of_offset(region->image, region->file_offset - 1, &address))
        return false;
    const struct cfi_table *table;
    const struct cfi_row *row = find_any_row(file_of(region->image), region, address, &table);
    return row && !cfi_row_has_frame_record(row);
}

bool native_link_is_skipped(struct walk *walk, uint64_t next_in_chain) {
    uint64_t pc = frame_pc(&walk->frame), file_address;
    uint64_t link = walk->frame.registers[REGISTER_RETURN];
    struct code_region region, of_caller;
    if (!walk->find_code(walk->context, pc, &region) ||
        !walk->find_code(walk->context, link - 1, &of_caller))
        return false;
    if (arm64_is_in_prologue_or_epilogue(walk->memory, pc))
        return true;
    struct return_rule rule;
    if (region.image &&
        elf_image_address_of_offset(region.image, region.file_offset, &file_address)) {
        struct unwind_file *file = file_of(region.image);
        const struct cfi_row *row = cfi_table_find(file->cfi, file_address);
        // A table may go on to name the stack's copy after the register has been restored.
        if (row && cfi_row_returns_by_link(row))
            return true;
        rule = traced_rule(file, walk, &region, file_address);
    } else {
        rule = trace_generated(walk, &region);
    }
    return rule.base != REGISTER_NONE && !rule.saved_pc && rule.pc_register == REGISTER_RETURN &&
           !(rule.assumes_tail_call && link == next_in_chain);
}

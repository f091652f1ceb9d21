#include "unwind/cfi.h"

#include <dwarf.h>

#include "base/id_map.h"
#include "base/interner.h"
#include "base/memory.h"
#include "elf/debug_frame.h"
#include "elf/elf_facts.h"
#include "unwind/allowance.h"
#include "unwind/dwarf_expression.h"

// libdw reads the whole section into memory.
#define LARGEST_TABLE (UINT64_C(256) << 20)

enum {
    LONGEST_EXPRESSION = 32
};

enum rule_kind {
    RULE_UNCHANGED,
    RULE_UNDEFINED,
    RULE_OFFSET,
    RULE_EXPRESSION
};

// No padding in these two: rows are interned by their bytes.
struct rule {
    int32_t kind;
    int32_t value; // the offset, or the expression's number
};

struct cfi_row {
    struct rule cfa; // an offset counts from cfa_register
    uint32_t cfa_register, return_register, is_signal_frame;
    struct rule registers[REGISTER_COUNT]; // an offset counts from the CFA
};

struct cfi_table {
    Dwarf_CFI *cfi;
    struct buffer extract; // of .debug_frame
    Elf *extract_handle;
    struct id_map rows;     // by address
    struct interner pieces; // rows and expressions: most addresses share theirs with many
};

static struct cfi_row no_row;

struct cfi_table *cfi_table_new(struct elf_image *image) {
    struct cfi_table *table = xcalloc(1, sizeof *table);
    if (elf_image_unwind_table_size(image) <= LARGEST_TABLE)
        table->cfi = dwarf_getcfi_elf(elf_image_handle(image));
    return table;
}

struct cfi_table *cfi_table_new_for_debugging(struct elf_image *image) {
    struct cfi_table *table = xcalloc(1, sizeof *table);
    if (!debug_frame_extract(elf_image_file(image), &table->extract)) {
        const struct elf_file *debug = elf_image_debug_file(image);
        if (!debug || !debug_frame_extract(debug, &table->extract))
            return table;
    }
    table->extract_handle = elf_memory(table->extract.bytes, table->extract.size);
    if (table->extract_handle)
        table->cfi = dwarf_getcfi_elf(table->extract_handle);
    return table;
}

void cfi_table_free(struct cfi_table *table) {
    if (!table)
        return;
    if (table->cfi)
        dwarf_cfi_end(table->cfi);
    elf_end(table->extract_handle);
    buffer_free(&table->extract);
    id_map_free(&table->rows);
    interner_free(&table->pieces);
    free(table);
}

static struct rule expression_rule(struct cfi_table *table, const Dwarf_Op *operations,
                                   size_t count) {
    if (count > LONGEST_EXPRESSION)
        count = 0; // fails when it is evaluated
    Dwarf_Op copy[LONGEST_EXPRESSION];
    memset(copy, 0, sizeof copy);
    for (size_t index = 0; index < count; index++) {
        copy[index].atom = operations[index].atom;
        copy[index].number = operations[index].number;
        copy[index].number2 = operations[index].number2;
    }
    return (struct rule){RULE_EXPRESSION,
                         (int32_t)interner_add(&table->pieces, copy, count * sizeof *copy)};
}

static struct rule register_rule(struct cfi_table *table, Dwarf_Frame *decoded, int number) {
    Dwarf_Op storage[3], *operations;
    size_t count;
    allowance_begin();
    int status = dwarf_frame_register(decoded, number, storage, &operations, &count);
    allowance_end();
    if (status != 0)
        return expression_rule(table, NULL, 0);
    if (count == 0)
        return (struct rule){operations ? RULE_UNDEFINED : RULE_UNCHANGED, 0};
    if (count == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
        operations[1].atom == DW_OP_plus_uconst)
        return (struct rule){RULE_OFFSET, (int32_t)operations[1].number};
    return expression_rule(table, operations, count);
}

static const struct cfi_row *decode_row(struct cfi_table *table, uint64_t address) {
    SCOPED_FREE Dwarf_Frame *decoded = NULL;
    Dwarf_Op *operations;
    size_t count;
    bool is_signal_frame = false;
    allowance_begin();
    bool is_decoded = table->cfi && dwarf_cfi_addrframe(table->cfi, address, &decoded) == 0 &&
                      dwarf_frame_cfa(decoded, &operations, &count) == 0;
    allowance_end();
    if (!is_decoded)
        return &no_row;
    int column = dwarf_frame_info(decoded, NULL, NULL, &is_signal_frame);
    bool is_other_register = HAS_LINK_REGISTER && column >= 0 && column < REGISTER_FP;
    // The tables that some arm64 kernels have for their signal trampoline skip a frame.
    if ((column != REGISTER_RETURN && !is_other_register) || (HAS_LINK_REGISTER && is_signal_frame))
        return &no_row;

    struct cfi_row row = {.return_register = (uint32_t)column, .is_signal_frame = is_signal_frame};
    if (count == 1 && operations->atom == DW_OP_bregx && operations->number < REGISTER_COUNT) {
        row.cfa = (struct rule){RULE_OFFSET, (int32_t)operations->number2};
        row.cfa_register = (uint32_t)operations->number;
    } else {
        row.cfa = expression_rule(table, operations, count);
    }
    for (int number = 0; number < REGISTER_COUNT; number++)
        if (number != REGISTER_SP)
            row.registers[number] = register_rule(table, decoded, number);
    return (const void *)interner_get(&table->pieces,
                                      interner_add(&table->pieces, &row, sizeof row));
}

const struct cfi_row *cfi_table_find(struct cfi_table *table, uint64_t address) {
    const struct cfi_row *row = id_map_get_pointer(&table->rows, address);
    if (!row) {
        row = decode_row(table, address);
        id_map_set_pointer(&table->rows, address, (void *)row);
    }
    return row == &no_row ? NULL : row;
}

bool cfi_row_is_signal_frame(const struct cfi_row *row) {
    return row->is_signal_frame;
}

bool cfi_row_returns_by_link(const struct cfi_row *row) {
    return HAS_LINK_REGISTER && row->return_register == REGISTER_RETURN &&
           row->registers[REGISTER_RETURN].kind == RULE_UNCHANGED;
}

// A function that realigns its stack says so with an expression.
bool cfi_row_has_frame_record(const struct cfi_row *row) {
    if (row->registers[REGISTER_FP].kind == RULE_EXPRESSION)
        return !row->is_signal_frame;
    return row->cfa.kind == RULE_OFFSET && row->cfa_register == REGISTER_FP &&
           row->cfa.value == 2 * WORD;
}

// The frame pointer points at the function's own frame record, whose place the row gives.
static bool cfa_by_frame_record(const struct cfi_row *row, const struct frame *frame,
                                uint64_t *cfa) {
    struct rule fp = row->registers[REGISTER_FP], link = row->registers[REGISTER_RETURN];
    *cfa = frame_fp(frame) - (uint64_t)(int64_t)fp.value;
    return fp.kind == RULE_OFFSET && link.kind == RULE_OFFSET && link.value == fp.value + WORD;
}

static bool evaluate(const struct cfi_table *table, struct rule rule, const struct frame *frame,
                     uint64_t cfa, bool is_place, struct stack_copy *stack, uint64_t *result) {
    const struct interned *expression = &table->pieces.entries.items[rule.value];
    return dwarf_expression_evaluate((const void *)expression->bytes,
                                     expression->size / sizeof(Dwarf_Op), frame, cfa, is_place,
                                     stack, result);
}

enum cfi_outcome cfi_step(const struct cfi_table *table, const struct cfi_row *row,
                          const struct frame *frame, struct stack_copy *stack,
                          struct frame *caller) {
    if (row->return_register == REGISTER_RETURN &&
        row->registers[REGISTER_RETURN].kind == RULE_UNDEFINED)
        return CFI_ROOT;
    if (cfi_row_returns_by_link(row) && !frame->interrupted)
        return CFI_FAILED;
    uint64_t cfa = frame->registers[row->cfa_register] + (uint64_t)(int64_t)row->cfa.value;
    if (row->cfa.kind == RULE_EXPRESSION &&
        !evaluate(table, row->cfa, frame, 0, false, stack, &cfa))
        return CFI_FAILED;

    if (frame->sp_is_estimate && row->cfa_register != REGISTER_FP &&
        !cfa_by_frame_record(row, frame, &cfa))
        return CFI_FAILED;

    *caller = frame_resumed_at(frame, 0, cfa);
    caller->interrupted = row->is_signal_frame;
    for (int number = 0; number < REGISTER_COUNT; number++) {
        struct rule rule = row->registers[number];
        uint64_t *value = &caller->registers[number];
        if ((rule.kind == RULE_OFFSET &&
             !stack_restore(stack, cfa + (uint64_t)(int64_t)rule.value, value)) ||
            (rule.kind == RULE_EXPRESSION &&
             !evaluate(table, rule, frame, cfa, true, stack, value)))
            return CFI_FAILED;
    }
    caller->registers[REGISTER_PC] = without_signature(caller->registers[row->return_register]);
    // Only a function that keeps its return address in a register can have no frame at all.
    bool may_have_no_frame = frame->interrupted || row->return_register != REGISTER_RETURN;
    bool rises = cfa > frame_sp(frame) || (cfa == frame_sp(frame) && may_have_no_frame);
    return rises || row->is_signal_frame ? CFI_STEPPED : CFI_FAILED;
}

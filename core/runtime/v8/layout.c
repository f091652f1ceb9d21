// The v8dbg_* symbols come from tools/gen-postmortem-metadata.py. What they leave out is from
// src/objects/code.h, bytecode-array.tq and deoptimization-data.h of each release.
#include "runtime/v8/layout.h"

#include "base/memory.h"
#include "base/text.h"

enum {
    OLDEST = 18,
    NEWEST = 26,
    UNCOMPRESSED_SMI_SHIFT = 31,
    LARGEST_SECTION = 256 << 20,
};

#define BYTECODE_SIZES "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
#define FIELD(name) offsetof(struct v8_layout, name)

// A symbol's name may go on with a C++ type, which changes from version to version.
static const struct {
    const char *prefix;
    size_t field;
} SYMBOLS[] = {
    {"SmiShiftSize", FIELD(smi_shift)},
    {"type_Script__", FIELD(type.script)},
    {"type_ScopeInfo__", FIELD(type.scope)},
    {"type_SharedFunctionInfo__", FIELD(type.shared)},
    {"type_Code__", FIELD(type.code)},
    {"type_InstructionStream__", FIELD(type.instructions)},
    {"type_BytecodeArray__", FIELD(type.bytecode)},
    {"type_InterpreterData__", FIELD(type.interpreter_data)},
    {"type_DebugInfo__", FIELD(type.debug_info)},
    {"class_SharedFunctionInfo__name_or_scope_info__", FIELD(shared.scope)},
    {"class_SharedFunctionInfo__script", FIELD(shared.script)},
    {"class_SharedFunctionInfo__flags__", FIELD(shared.flags)},
    {"class_Code__instruction_start__", FIELD(code.start)},
    {"class_Code__instruction_size__", FIELD(code.size)},
    {"class_Code__flags__", FIELD(code.flags)},
    {"DeoptimizationDataLiteralArrayIndex", FIELD(deoptimisation.literals)},
    {"DeoptimizationDataInliningPositionsIndex", FIELD(deoptimisation.inlinings)},
    {"class_BytecodeArray__data__", FIELD(bytecode.start)},
    {"class_JSFunction__shared__", FIELD(closure_shared)},
    {"scopeinfo_idx_first_vars", FIELD(scope_variables)},
    {"CodeKindBaseline", FIELD(baseline_kind)},
    {"frametype_WasmFrame", FIELD(wasm_frame)},
    {"frametype_WasmToJsFrame", FIELD(wasm_to_js_frame)},
};

static uint32_t *field_of(struct v8_layout *layout, size_t index) {
    return (uint32_t *)((char *)layout + SYMBOLS[index].field);
}

// Finds the version in the inspector's "node.js/vX.Y.Z" string, near the start of .rodata.
static void read_version(const struct elf_file *file, struct v8_layout *layout) {
    static const char mark[] = "node.js/v";
    char piece[32 << 10];
    const size_t step = sizeof piece - sizeof mark - sizeof layout->version;
    GElf_Shdr constants;
    if (!elf_file_find_section(file, ".rodata", &constants) || constants.sh_size > LARGEST_SECTION)
        return;
    for (uint64_t offset = 0; offset < constants.sh_size; offset += step) {
        if (!elf_file_read_padded(file, constants.sh_offset + offset, piece, sizeof piece))
            return;
        piece[sizeof piece - 1] = '\0';
        const char *found = memmem(piece, step + strlen(mark), mark, strlen(mark));
        size_t size = found ? strspn(found + strlen(mark), "0123456789.") : 0;
        if (size && size < sizeof layout->version) {
            memcpy(layout->version, found + strlen(mark), size);
            layout->major = (uint32_t)strtoul(layout->version, NULL, 10);
            return;
        }
    }
}

static bool read_value(const struct elf_file *file, const GElf_Sym *symbol, void *value,
                       size_t size) {
    GElf_Shdr section;
    return elf_file_section_at(file, symbol->st_shndx, &section) &&
           section.sh_type == SHT_PROGBITS &&
           elf_file_read(file, section.sh_offset + symbol->st_value - section.sh_addr, value, size);
}

static void take_symbol(const struct elf_file *file, const GElf_Sym *symbol, const char *name,
                        struct v8_layout *layout) {
    if (strcmp(name, BYTECODE_SIZES) == 0 && symbol->st_size <= sizeof layout->bytecode_sizes &&
        read_value(file, symbol, layout->bytecode_sizes, symbol->st_size))
        layout->bytecode_count = (uint32_t)symbol->st_size / V8_OPERAND_SCALES;
    if (!text_starts_with(name, "v8dbg_"))
        return;
    for (size_t index = 0; index < COUNT_OF(SYMBOLS); index++)
        if (text_starts_with(name + strlen("v8dbg_"), SYMBOLS[index].prefix))
            read_value(file, symbol, field_of(layout, index), sizeof(uint32_t));
}

static void read_symbols(const struct elf_file *file, uint32_t type, struct v8_layout *layout) {
    struct elf_symbol_table table;
    if (!elf_file_find_symbol_table(file, type, &table) || table.names.sh_size > LARGEST_SECTION)
        return;
    char *names = xcalloc(1, table.names.sh_size + 1);
    struct elf_records records;
    elf_records_start(&records, file, &table.symbols);
    if (elf_file_read(file, table.names.sh_offset, names, table.names.sh_size))
        for (GElf_Sym symbol; elf_records_next_symbol(&records, &symbol);)
            if (GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_name < table.names.sh_size)
                take_symbol(file, &symbol, names + symbol.st_name, layout);
    free(names);
}

static void add_what_no_symbol_says(struct v8_layout *layout) {
    layout->code.data = layout->major <= 20 ? 16 : 8;
    layout->code.positions = layout->code.data + 8;
    layout->bytecode.positions = layout->major <= 21 ? 32 : 24;
    layout->regexp_kind = layout->major <= 25 ? 3 : 4;
    layout->position_flags = layout->major <= 24 ? 1 : 2;
    if (layout->major <= 19) {
        layout->type.instructions = layout->type.code;
        layout->deoptimisation.literals = 2;
        layout->deoptimisation.inlinings = 7;
    } else if (layout->major == 20) {
        layout->code.start = 40;
        layout->code.flags = 48;
        layout->code.size = 56;
    }
    layout->deoptimisation.shared = layout->deoptimisation.inlinings - 1;
}

struct error *v8_layout_read(const struct elf_file *file, struct v8_layout *layout) {
    *layout = (struct v8_layout){0};
    read_version(file, layout);
    if (layout->major < OLDEST || layout->major > NEWEST)
        return error_new("unsupported", "its version is %s, and only %d to %d are known",
                         layout->major ? layout->version : "not stated", OLDEST, NEWEST);
    read_symbols(file, SHT_DYNSYM, layout);
    if (!layout->bytecode_count) // some builds export only the v8dbg_* symbols
        read_symbols(file, SHT_SYMTAB, layout);
    if (layout->type.script && layout->smi_shift != UNCOMPRESSED_SMI_SHIFT)
        return error_new("unsupported", "it was built with pointer compression");
    add_what_no_symbol_says(layout);
    for (size_t index = 0; index < COUNT_OF(SYMBOLS); index++)
        if (!*field_of(layout, index))
            return error_new("unsupported", "it lacks the symbol v8dbg_%s", SYMBOLS[index].prefix);
    return NULL;
}

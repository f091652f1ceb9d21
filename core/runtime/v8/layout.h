// Where one build of V8 keeps what jitprof reads.
#pragma once

#include "elf/elf_file.h"

// These are the same in every supported version.
enum {
    V8_FRAME_MARKER = -1, // in words from the frame pointer; JavaScript has its context here
    V8_FRAME_CLOSURE = -2,
    V8_FRAME_BYTECODE = -4,
    V8_FRAME_BYTECODE_OFFSET = -5,

    V8_WEAK = 2, // a bit of a pointer
    V8_MAP_TYPE = 12,
    V8_ARRAY_LENGTH = 8,
    V8_ARRAY_ITEMS = 16,
    V8_SHARED_DATA = 8,
    V8_SCRIPT_SOURCE = 8,
    V8_SCRIPT_NAME = 16,
    V8_SCRIPT_FIRST_LINE = 24,
    V8_SCRIPT_FIRST_COLUMN = 32,
    V8_SCRIPT_ID = 64,

    V8_MOST_BYTECODES = 256,
    V8_OPERAND_SCALES = 3,
};

struct v8_layout {
    char version[16]; // of Node.js; empty if it is not known
    uint32_t major;
    uint32_t smi_shift;

    struct {
        uint32_t script, scope, shared, code, instructions, bytecode, interpreter_data, debug_info;
    } type;
    struct {
        uint32_t scope, script, flags;
    } shared;
    struct {
        uint32_t data, positions, start, size, flags;
    } code;
    struct {
        uint32_t literals, shared, inlinings;
    } deoptimisation; // indexes
    struct {
        uint32_t start, positions;
    } bytecode;
    uint32_t closure_shared, scope_variables;
    uint32_t baseline_kind, regexp_kind;
    uint32_t position_flags; // how many bits of flags an entry in a table of positions has
    uint32_t wasm_frame, wasm_to_js_frame;

    // For each scale of operands, the size of each bytecode. Only lines in baseline code need it.
    uint8_t bytecode_sizes[V8_OPERAND_SCALES * V8_MOST_BYTECODES];
    uint32_t bytecode_count; // 0 if the file does not say
};

// Fails with the code "unsupported", and may have set the version all the same.
MUST_CHECK struct error *v8_layout_read(const struct elf_file *file, struct v8_layout *layout);

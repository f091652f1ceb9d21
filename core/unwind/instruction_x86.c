// x86-64.
#include "unwind/instruction.h"

#include "base/cursor.h"

enum {
    LONGEST_INSTRUCTION = 15,
    LONGEST_CALL = 7,
    SMALLEST_PAGE = 4096
};
enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8
};
enum opcode_map {
    MAP_PLAIN,
    MAP_0F,
    MAP_0F38,
    MAP_0F3A
};

// What follows each opcode: m a ModRM byte; b, w, d an immediate of 1, 2, 4 bytes; z one of the
// operand's size up to 4, v up to 8; B and Z a ModRM byte and then b or z; t the same for TEST
// alone; q an 8-byte address; e ENTER's 3 bytes; p marks a prefix and ! no instruction.
static const char OPERANDS[2][257] = {
    "mmmmbz!!mmmmbz!!mmmmbz!!mmmmbz!!mmmmbzp!mmmmbzp!mmmmbzp!mmmmbzp!"
    "pppppppppppppppp................!!!mppppzZbB....bbbbbbbbbbbbbbbb"
    "BZ!Bmmmmmmmmmmmm..........!.....qqqq....bz......bbbbbbbbvvvvvvvv"
    "BBw.!!BZe.w..b!.mmmm!!!.mmmmmmmmbbbbbbbbdd!b....p.pp..tt......mm",

    "mmmm!.....!.!m.Bmmmmmmmmmmmmmmmmmmmm!!!!mmmmmmmm......!.!!!!!!!!"
    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmBBBBmmm.mmmmmmmm"
    "ddddddddddddddddmmmmmmmmmmmmmmmm...mBm!!...mBmmmmmmmmmmmmmBmmmmm"
    "mmBmBBBm........mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm",
};

struct encoding {
    enum opcode_map map;
    uint8_t opcode, rex;
    bool is_vector, is_16_bit;
    uint8_t modrm;
    uint8_t reg, rm; // rm is the other register, or the base of a simple address, or REGISTER_NONE
    int32_t displacement, immediate;
};

static uint8_t register_number(unsigned low_bits, bool extended) {
    static const uint8_t dwarf_number[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return extended ? (uint8_t)(8 + (low_bits & 7)) : dwarf_number[low_bits & 7];
}

static int32_t read_signed(struct cursor *cursor, size_t size) {
    uint64_t value = cursor_unsigned(cursor, size);
    return size == 1 ? (int8_t)value : (int32_t)value;
}

static void read_opcode(struct cursor *cursor, struct encoding *code) {
    uint8_t byte = cursor_u8(cursor);
    for (; OPERANDS[MAP_PLAIN][byte] == 'p'; byte = cursor_u8(cursor)) {
        code->rex = (byte & 0xf0) == 0x40 ? byte : 0;
        code->is_16_bit |= byte == 0x66;
    }
    code->is_vector = byte == 0xc5 || byte == 0xc4 || byte == 0x62;
    if (code->is_vector) {
        uint8_t first = cursor_u8(cursor);
        cursor_take(cursor, byte == 0xc5 ? 0 : byte == 0xc4 ? 1 : 2);
        code->map = byte == 0xc5 ? MAP_0F : (enum opcode_map)(first & 7);
        byte = cursor_u8(cursor);
    } else if (byte == 0x0f) {
        byte = cursor_u8(cursor);
        code->map = byte == 0x38 ? MAP_0F38 : byte == 0x3a ? MAP_0F3A : MAP_0F;
        if (code->map != MAP_0F)
            byte = cursor_u8(cursor);
    }
    code->opcode = byte;
}

static void read_modrm(struct cursor *cursor, struct encoding *code) {
    code->modrm = cursor_u8(cursor);
    unsigned mode = code->modrm >> 6, base = code->modrm & 7;
    bool indexed = false;
    if (mode != 3 && base == 4) {
        uint8_t sib = cursor_u8(cursor);
        indexed = (sib >> 3 & 7) != 4 || (code->rex & REX_X);
        base = sib & 7;
    }
    bool absolute = mode == 0 && base == 5;
    code->reg = register_number(code->modrm >> 3, code->rex & REX_R);
    code->rm = indexed || absolute ? REGISTER_NONE : register_number(base, code->rex & REX_B);
    code->displacement = read_signed(cursor, mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0);
}

static size_t immediate_size(const struct encoding *code, char operands) {
    size_t full = code->is_16_bit && !(code->rex & REX_W) ? 2 : 4;
    switch (operands) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
        return 4;
    case 'q':
        return 8;
    case 'z':
    case 'Z':
        return full;
    case 'v':
        return code->rex & REX_W ? 8 : full;
    case 't':
        return (code->modrm >> 3 & 7) > 1 ? 0 : code->opcode & 1 ? full : 1;
    default:
        return 0;
    }
}

// Instructions on whole registers.
static struct instruction interpret_move(const struct encoding *code) {
    enum {
        ADD = 0,
        SUB = 5,
        CMP = 7
    };
    bool direct = code->modrm >> 6 == 3;
    unsigned variant = code->modrm >> 3 & 7;
    switch (code->opcode) {
    case 0x89:
        return direct ? instruction_doing(OPERATION_SET, code->rm, code->reg, 0)
                      : instruction_doing(OPERATION_STORE, code->reg, code->rm, code->displacement);
    case 0x8b:
        return instruction_doing(direct ? OPERATION_SET : OPERATION_LOAD, code->reg, code->rm,
                                 code->displacement);
    case 0x8d:
        return instruction_doing(OPERATION_SET, code->reg, code->rm, code->displacement);
    case 0x81:
    case 0x83:
        if (!direct || variant == CMP)
            break;
        if (variant == ADD || (variant == SUB && code->immediate != INT32_MIN))
            return instruction_doing(OPERATION_SET, code->rm, code->rm,
                                     variant == ADD ? code->immediate : -code->immediate);
        return instruction_doing(OPERATION_SET, code->rm, REGISTER_NONE, 0);
    case 0x01: // add, and, sub into the second operand
    case 0x21:
    case 0x29:
        return instruction_doing(direct ? OPERATION_SET : OPERATION_OTHER, code->rm, REGISTER_NONE,
                                 0);
    case 0x03: // and into the first
    case 0x23:
    case 0x2b:
        return instruction_doing(OPERATION_SET, code->reg, REGISTER_NONE, 0);
    default:
        break;
    }
    return instruction_control(OPERATION_OTHER, 0);
}

static struct instruction interpret_plain(const struct encoding *code) {
    uint8_t opcode = code->opcode;
    unsigned variant = code->modrm >> 3 & 7;
    if (opcode >= 0x50 && opcode <= 0x5f)
        return instruction_doing(opcode < 0x58 ? OPERATION_PUSH : OPERATION_POP,
                                 register_number(opcode, code->rex & REX_B), REGISTER_NONE, 0);
    if ((opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0)
        return instruction_control(OPERATION_BRANCH, code->immediate);
    if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c || (opcode == 0xff && variant == 6))
        return instruction_control(OPERATION_PUSH, 0);
    if (opcode == 0x8f || opcode == 0x9d)
        return instruction_control(OPERATION_POP, 0);
    if (opcode == 0xe8 || (opcode == 0xff && variant == 2))
        return instruction_control(OPERATION_CALL, 0);
    if (opcode == 0xff && variant == 4)
        return instruction_control(OPERATION_JUMP_INDIRECT, 0);
    if (opcode == 0xe9 || opcode == 0xeb)
        return instruction_control(OPERATION_JUMP, code->immediate);
    // 0xc2 also drops arguments, which until then count as a part of the caller's frame.
    if (opcode == 0xc2 || opcode == 0xc3 || opcode == 0xc9)
        return instruction_control(opcode == 0xc9 ? OPERATION_LEAVE : OPERATION_RETURN, 0);
    if (opcode == 0xcc || opcode == 0xf4 || opcode == 0xc8)
        return instruction_control(OPERATION_STOP, 0);
    return code->rex & REX_W ? interpret_move(code) : instruction_control(OPERATION_OTHER, 0);
}

static struct instruction interpret(const struct encoding *code) {
    if (code->is_vector || code->map > MAP_0F)
        return instruction_control(OPERATION_OTHER, 0);
    if (code->map == MAP_PLAIN)
        return interpret_plain(code);
    if ((code->opcode & 0xf0) == 0x80)
        return instruction_control(OPERATION_BRANCH, code->immediate);
    bool is_ud2 = code->opcode == 0x0b, is_endbr64 = code->opcode == 0x1e && code->modrm == 0xfa;
    return instruction_control(is_ud2 || is_endbr64 ? OPERATION_STOP : OPERATION_OTHER, 0);
}

static bool decode(const uint8_t *bytes, size_t size, struct instruction *instruction) {
    size = size < LONGEST_INSTRUCTION ? size : LONGEST_INSTRUCTION;
    struct cursor cursor = cursor_over(bytes, size);
    struct encoding code = {0};
    read_opcode(&cursor, &code);
    const char *operands = code.map <= MAP_0F     ? &OPERANDS[code.map][code.opcode]
                           : code.map == MAP_0F3A ? "B"
                                                  : "m";
    if (strchr("mBZt", *operands))
        read_modrm(&cursor, &code);
    code.immediate = read_signed(&cursor, immediate_size(&code, *operands));
    *instruction = interpret(&code);
    instruction->length = (uint8_t)(size - cursor.left);
    return !cursor.failed && *operands != '!' && *operands != 'p';
}

static bool read_at(struct remote *code, uint64_t address, struct instruction *instruction) {
    uint8_t bytes[LONGEST_INSTRUCTION];
    size_t size = sizeof bytes, rest_of_page = SMALLEST_PAGE - address % SMALLEST_PAGE;
    if (!remote_read(code, address, bytes, size)) {
        size = rest_of_page;
        if (size >= sizeof bytes || !remote_read(code, address, bytes, size))
            return false;
    }
    return decode(bytes, size, instruction);
}

static bool follows_call(struct remote *code, uint64_t address) {
    uint8_t bytes[LONGEST_CALL];
    if (address < sizeof bytes || !remote_read(code, address - sizeof bytes, bytes, sizeof bytes))
        return false;
    for (size_t length = 2; length <= sizeof bytes; length++) {
        struct instruction call;
        if (decode(bytes + sizeof bytes - length, length, &call) &&
            call.operation == OPERATION_CALL && call.length == length)
            return true;
    }
    return false;
}

static bool has_set_frame_pointer(struct remote *code, uint64_t start, uint64_t pc) {
    struct instruction first, second;
    if (read_at(code, start, &first) && first.operation == OPERATION_STOP)
        start += first.length; // endbr64
    return read_at(code, start, &first) && first.operation == OPERATION_PUSH &&
           first.subject == X86_FP && read_at(code, start + first.length, &second) &&
           second.operation == OPERATION_SET && second.subject == X86_FP && second.base == X86_SP &&
           pc >= start + first.length + second.length;
}

const struct instruction_set X86_INSTRUCTIONS = {
    X86_FP, X86_SP, REGISTER_NONE, decode, read_at, follows_call, has_set_frame_pointer,
};

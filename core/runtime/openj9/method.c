#include "runtime/openj9/method.h"

#include "base/clock.h"
#include "base/compare.h"
#include "runtime/java_name.h"

enum {
    LONGEST_TEXT = 4096,
    POOL_TAGS = 15,
    CLASS_MARK = (int32_t)0x99669966,
    HAS_SOURCE_FILE = 1,

    SYNCHRONIZED = 0x20,
    NATIVE = 0x100,
    EMPTY = 0x4000,
    OBJECT_CONSTRUCTOR = 0x400000,

    // The VM rewrites some bytecodes when it loads a class.
    INVOKE_VIRTUAL = 182,
    INVOKE_INTERFACE = 185,
    INVOKE_DYNAMIC = 186,
    BREAKPOINT = 202,
    BEFORE_INVOKE_INTERFACE = 231,
    INVOKE_HANDLE = 232,
    INVOKE_HANDLE_GENERIC = 233,
    INVOKE_STATIC_SPLIT = 234,
    INVOKE_SPECIAL_SPLIT = 235,
};

// It lies just before the bytecodes.
struct rom_method {
    int32_t name, descriptor;
    uint32_t modifiers;
    uint16_t most_stack, size_low;
    uint8_t size_high, argument_slots;
    uint16_t other_slots;
};

struct text {
    struct span span;
    char bytes[LONGEST_TEXT];
};

// Reads a J9UTF8, which is a 16-bit length and that many bytes of modified UTF-8. `pointer` is the
// address of a relative pointer to it.
static void read_text(struct reader *reader, uint64_t pointer, struct text *text) {
    uint64_t address = j9_read_relative(reader, pointer);
    uint64_t size = lesser(read_integer(reader, address, sizeof(uint16_t)), sizeof text->bytes);
    reader->failed = reader->failed || !size ||
                     !remote_read(reader->memory, address + sizeof(uint16_t), text->bytes, size) ||
                     memchr(text->bytes, '\0', size);
    text->span = (struct span){text->bytes, text->bytes + (reader->failed ? 0 : size)};
}

static const char *keep_joined(struct j9_vm *vm, struct span first, struct span second) {
    vm->scratch.size = 0;
    buffer_append(&vm->scratch, first.start, span_size(first));
    buffer_append(&vm->scratch, second.start, span_size(second));
    return interner_keep(&vm->labels, buffer_text(&vm->scratch));
}

static const char *read_file_name(struct j9_vm *vm, uint64_t rom_class) {
    struct reader reader = j9_reader(vm);
    uint64_t flags = rom_class + vm->layout.rom_class.optional_flags;
    if (!(read_integer(&reader, flags, sizeof(uint32_t)) & HAS_SOURCE_FILE))
        return NULL;
    struct text file;
    read_text(&reader, j9_read_relative(&reader, rom_class + vm->layout.rom_class.optional_info),
              &file);
    return keep_joined(vm, file.span, span_of(""));
}

// A synchronized method has one more slot, for the locked object. So has Object's constructor,
// unless it is empty, for the object that it registers for finalization.
static uint32_t count_locals(const struct rom_method *rom) {
    bool keeps_receiver = rom->modifiers & SYNCHRONIZED ||
                          (rom->modifiers & (OBJECT_CONSTRUCTOR | EMPTY)) == OBJECT_CONSTRUCTOR;
    return (uint32_t)rom->argument_slots + rom->other_slots + keeps_receiver;
}

static bool read_method(struct j9_vm *vm, uint64_t address, struct j9_method *method) {
    struct reader reader = j9_reader(vm);
    uint64_t bytecodes = read_word(&reader, address + J9_METHOD_BYTECODES);
    uint64_t pool = read_word(&reader, address + J9_METHOD_POOL) & ~(uint64_t)POOL_TAGS;
    uint64_t holder = read_word(&reader, pool + J9_POOL_CLASS);
    struct rom_method rom;
    uint64_t rom_method = bytecodes - sizeof rom;
    if (read_word(&reader, holder) != (uint32_t)CLASS_MARK ||
        !remote_read(reader.memory, rom_method, &rom, sizeof rom))
        return false;
    *method = (struct j9_method){.bytecodes = bytecodes,
                                 .rom_class = read_word(&reader, holder + J9_CLASS_ROM),
                                 .rom_pool = read_word(&reader, pool + J9_POOL_ROM),
                                 .bytecode_size = (uint32_t)rom.size_high << 16 | rom.size_low,
                                 .modifiers = rom.modifiers,
                                 .argument_slots = rom.argument_slots,
                                 .local_slots = count_locals(&rom)};
    struct text class_name, name, descriptor;
    read_text(&reader, method->rom_class + J9_ROM_CLASS_NAME, &class_name);
    read_text(&reader, rom_method + offsetof(struct rom_method, name), &name);
    read_text(&reader, rom_method + offsetof(struct rom_method, descriptor), &descriptor);
    if (reader.failed || *descriptor.span.start != '(')
        return false;
    vm->scratch.size = 0;
    bool is_cut = span_size(descriptor.span) >= LONGEST_TEXT;
    if (!java_name_append(&vm->scratch, class_name.span, name.span, descriptor.span) && !is_cut)
        return false;
    method->name = interner_keep(&vm->labels, buffer_text(&vm->scratch));
    method->selector = keep_joined(vm, name.span, descriptor.span);
    method->file = vm->wants_lines ? read_file_name(vm, method->rom_class) : NULL;
    return true;
}

struct j9_method *j9_method_at(struct j9_vm *vm, uint64_t address, uint64_t time) {
    struct j9_method *known = id_map_get_pointer(&vm->methods, address), now;
    if (known && known->sighting.epoch == vm->classes.number)
        return known;
    if (address % WORD || address <= UINT16_MAX)
        return NULL;
    vm->has_read = true;
    if (!read_method(vm, address, &now))
        return NULL;
    // Bodies point to their methods, so one that has changed gets a record of its own.
    if (!known || known->name != now.name || known->bytecodes != now.bytecodes) {
        known = arena_allocate(&vm->arena, sizeof *known);
        *known = now;
        known->sighting.first_read = clock_now();
        id_map_set_pointer(&vm->methods, address, known);
    }
    j9_confirm(&known->sighting, &vm->classes, time);
    return known;
}

bool j9_method_is_native(const struct j9_method *method) {
    return method->modifiers & NATIVE;
}

const struct symbol *j9_method_label(struct j9_vm *vm, const struct j9_method *method,
                                     enum symbol_kind kind, const char *tier, int64_t bci) {
    struct symbol label = {.kind = kind, .name = method->name, .tier = tier, .file = method->file};
    if (vm->wants_lines && bci != J9_NO_BCI)
        label.line = j9_method_line(vm, method, bci);
    return symbol_keep_label(&vm->labels, &label);
}

enum j9_call j9_method_calls(struct j9_vm *vm, const struct j9_method *method, int64_t bci,
                             const struct j9_method *callee) {
    if (bci < 0 || bci >= method->bytecode_size)
        return J9_NO_SUCH_CALL;
    struct reader reader = j9_reader(vm);
    uint64_t at = method->bytecodes + (uint64_t)bci, opcode = read_integer(&reader, at, 1);
    if (opcode == INVOKE_DYNAMIC || opcode == INVOKE_HANDLE || opcode == INVOKE_HANDLE_GENERIC ||
        opcode == BREAKPOINT)
        return J9_CALL_TO_ANYTHING;
    uint64_t index = read_integer(&reader, at + (opcode == BEFORE_INVOKE_INTERFACE ? 3 : 1), 2);
    if (opcode == INVOKE_STATIC_SPLIT || opcode == INVOKE_SPECIAL_SPLIT) {
        uint32_t splits = opcode == INVOKE_STATIC_SPLIT ? vm->layout.rom_class.static_splits
                                                        : vm->layout.rom_class.special_splits;
        uint64_t table = j9_read_relative(&reader, method->rom_class + splits);
        index = read_integer(&reader, table + index * sizeof(uint16_t), sizeof(uint16_t));
    } else if ((opcode < INVOKE_VIRTUAL || opcode > INVOKE_INTERFACE) &&
               opcode != BEFORE_INVOKE_INTERFACE) {
        return J9_NO_SUCH_CALL;
    }
    if (!callee)
        return J9_NAMED_CALL;
    // A method's entry in the pool is its class's index, and a pointer to two more pointers.
    uint64_t pair = j9_read_relative(&reader, method->rom_pool + index * WORD + sizeof(uint32_t));
    struct text name, descriptor;
    read_text(&reader, pair, &name);
    read_text(&reader, pair + sizeof(int32_t), &descriptor);
    size_t name_size = span_size(name.span);
    bool is_named = !reader.failed && strncmp(callee->selector, name.bytes, name_size) == 0 &&
                    span_equals(descriptor.span, callee->selector + name_size);
    return is_named ? J9_NAMED_CALL : J9_NO_SUCH_CALL;
}

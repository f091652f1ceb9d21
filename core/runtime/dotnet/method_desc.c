#include "runtime/dotnet/method_desc.h"

#include "base/text.h"
#include "runtime/dotnet/modules.h"

enum {
    KIND_MASK = 7,
    IS_DYNAMIC = 7,
    ROW_BITS = 24,
    LONGEST_NAME = 4096,

    // A MethodTable.
    TYPE_BASE_SIZE = 4,
    TYPE_MORE_FLAGS = 8,
    TYPE_SHORT_ROW = 10,
    TYPE_VIRTUALS = 12,
    TYPE_CANONICAL = 40,
    TYPE_SECOND_SLOT = 56,
    TYPE_SIZE = 64,
    ARRAY_MASK = 0xc0000,
    IS_ARRAY = 0x80000,
    VECTOR_BASE_SIZE = 24,
    HIGHEST_RANK = 32,
    GENERIC_MASK = 0x30,
    IS_DEFINITION = 0x30,
    HAS_OWN_MODULE = 0x10,

    // A type handle with this bit is a TypeDesc, which starts with one of ECMA's element types.
    IS_TYPE_DESC = 2,
    POINTER = 0x0f,
    REFERENCE = 0x10,
    NATIVE_VALUE = 0x11,
    FUNCTION_POINTER = 0x1b,

    DEEPEST = 32,
    LONGEST_TYPE = 32 << 10,
};

#define HAS_COMPONENTS UINT32_C(0x80000000)

// Whether the type is an instance of a generic type.
static bool is_instance(struct reader *reader, uint64_t type) {
    uint64_t flags = read_integer(reader, type, 4), generic = flags & GENERIC_MASK;
    return !(flags & HAS_COMPONENTS) && generic && generic != IS_DEFINITION;
}

// Returns the module that defines a type. Before .NET 9, the module field holds the module that the
// type was loaded into, which differs for an instance over a collectible type. The defining module
// is then in an optional slot. Each set flag below HAS_OWN_MODULE uses one earlier slot, and all
// slots but the first two come after the virtual methods.
static uint64_t read_module(const struct clr *clr, struct reader *reader, uint64_t type) {
    if (clr->layout.version >= 9 || !is_instance(reader, type))
        return read_word(reader, type + clr->layout.type.module);
    uint64_t canonical = read_word(reader, type + TYPE_CANONICAL);
    if (canonical % 4)
        type = canonical - canonical % 4;
    uint64_t flags = read_integer(reader, type + TYPE_MORE_FLAGS, 2);
    if (!(flags & HAS_OWN_MODULE))
        return read_word(reader, type + clr->layout.type.module);
    uint64_t earlier = (uint64_t)__builtin_popcountll(flags % HAS_OWN_MODULE);
    uint64_t chunks = (read_integer(reader, type + TYPE_VIRTUALS, 2) + 7) / 8;
    if (earlier < 2)
        return read_word(reader, type + TYPE_SECOND_SLOT);
    return read_word(reader, type + TYPE_SIZE + (chunks + earlier - 2) * WORD);
}

// The type's row of TypeDef, or 0 if the row is too high for its field.
static uint32_t read_type_row(const struct clr *clr, struct reader *reader, uint64_t type) {
    if (clr->layout.version >= 9)
        return (uint32_t)read_integer(reader, type + TYPE_MORE_FLAGS, 4) >> 8;
    return (uint32_t)read_integer(reader, type + TYPE_SHORT_ROW, 2) % UINT16_MAX;
}

// NOLINTBEGIN(misc-no-recursion): `depth` is bounded.
static bool append_type(struct clr *clr, uint64_t type, unsigned depth, struct buffer *out);

// The last of a type's dictionaries starts with its arguments.
static bool append_arguments(struct clr *clr, uint64_t type, unsigned depth, struct buffer *out) {
    struct reader reader = clr_reader(clr);
    if (!is_instance(&reader, type))
        return !reader.failed;
    uint64_t dictionaries = read_word(&reader, type + clr->layout.type.arguments);
    uint64_t last = read_integer(&reader, dictionaries - 4, 2) - 1;
    uint64_t count = read_integer(&reader, dictionaries - 2, 2);
    uint64_t arguments = read_word(&reader, dictionaries + last * WORD);
    for (uint64_t index = 0; index < count; index++) {
        buffer_append_char(out, index ? ',' : '[');
        if (!append_type(clr, read_word(&reader, arguments + index * WORD), depth + 1, out))
            return false;
    }
    buffer_append_char(out, ']');
    return count > 0;
}

static bool append_array(struct clr *clr, uint64_t type, unsigned depth, struct buffer *out) {
    struct reader reader = clr_reader(clr);
    uint64_t rank = (read_integer(&reader, type + TYPE_BASE_SIZE, 4) - VECTOR_BASE_SIZE) / WORD;
    if (rank > HIGHEST_RANK ||
        !append_type(clr, read_word(&reader, type + clr->layout.type.arguments), depth + 1, out))
        return false;
    buffer_append_char(out, '[');
    for (; rank > 1; rank--)
        buffer_append_char(out, ',');
    buffer_append_char(out, ']');
    return true;
}

static bool append_type_desc(struct clr *clr, uint64_t desc, unsigned depth, struct buffer *out) {
    struct reader reader = clr_reader(clr);
    uint64_t element = read_integer(&reader, desc, 1);
    if (element == FUNCTION_POINTER) {
        buffer_append_text(out, "fnptr ()");
        return true;
    }
    if (element != POINTER && element != REFERENCE && element != NATIVE_VALUE)
        return false;
    if (!append_type(clr, read_word(&reader, desc + clr->layout.type.pointee), depth + 1, out))
        return false;
    if (element != NATIVE_VALUE)
        buffer_append_char(out, element == POINTER ? '*' : '&');
    return true;
}

static bool append_type(struct clr *clr, uint64_t type, unsigned depth, struct buffer *out) {
    struct reader reader = clr_reader(clr);
    if (!type || depth > DEEPEST || out->size > LONGEST_TYPE)
        return false;
    if (type & IS_TYPE_DESC)
        return append_type_desc(clr, type - IS_TYPE_DESC, depth, out);
    if ((read_integer(&reader, type, 4) & ARRAY_MASK) == IS_ARRAY)
        return append_array(clr, type, depth, out);
    struct assembly *assembly = clr_module_assembly(clr, read_module(clr, &reader, type));
    return assembly && assembly_append_type(assembly, read_type_row(clr, &reader, type), out) &&
           append_arguments(clr, type, depth, out);
}
// NOLINTEND(misc-no-recursion)

static bool append_handle(void *clr, uint64_t handle, struct buffer *out) {
    return append_type(clr, handle, 0, out);
}

// A DynamicMethod or an IL stub is in no metadata, and has its name and signature with it.
static bool read_dynamic(struct clr *clr, uint64_t address, struct clr_method *method) {
    const struct clr_layout *layout = &clr->layout;
    struct reader reader = clr_reader(clr);
    uint64_t signature = read_word(&reader, address + layout->method.signature);
    uint64_t size = read_integer(&reader, address + layout->method.signature_size, 4);
    char name[LONGEST_NAME];
    if (!remote_read_text(clr->pages, read_word(&reader, address + layout->method.name), name,
                          sizeof name))
        return false;
    buffer_append_text(&method->type, "dynamicClass");
    buffer_append_text(&method->name, name);
    if (!assembly_append_signature(method->assembly, clr->pages, signature, size,
                                   (struct type_namer){append_handle, clr}, &method->signature))
        method->signature.size = 0;
    return true;
}

bool clr_read_method(struct clr *clr, uint64_t address, struct clr_method *method) {
    const struct clr_layout *layout = &clr->layout;
    struct reader reader = clr_reader(clr);
    uint64_t chunk = address - layout->chunk.size -
                     WORD * read_integer(&reader, address + layout->method.chunk_index, 1);
    uint64_t type = read_word(&reader, chunk + layout->chunk.type);
    uint64_t module = read_module(clr, &reader, type);
    uint64_t kind = read_integer(&reader, address + layout->method.flags, 2) & KIND_MASK;
    uint64_t low =
        read_integer(&reader, address + layout->method.row, 2) % (1U << layout->row_bits);
    uint64_t high = read_integer(&reader, chunk + layout->chunk.row, 2) << layout->row_bits;
    uint32_t owner = read_type_row(clr, &reader, type);
    if (reader.failed)
        return false;
    method->assembly = clr_module_assembly(clr, module);
    if (kind == IS_DYNAMIC)
        return read_dynamic(clr, address, method);
    method->row = (uint32_t)((high | low) % (1U << ROW_BITS));
    if (!method->assembly)
        return false;
    if (!owner)
        owner = assembly_method_owner(method->assembly, method->row);
    return assembly_append_type(method->assembly, owner, &method->type) &&
           assembly_append_method(method->assembly, method->row, &method->name,
                                  &method->signature) &&
           append_arguments(clr, type, 0, &method->type);
}

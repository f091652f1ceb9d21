// From ECMA-335, II.23.2. The text follows the runtime's own as far as csharp_name.c keeps it.
#include "runtime/dotnet/signature.h"

#include "base/memory.h"

enum element {
    POINTER = 0x0f,
    REFERENCE = 0x10,
    VALUE_TYPE = 0x11,
    CLASS = 0x12,
    TYPE_PARAMETER = 0x13,
    ARRAY = 0x14,
    GENERIC_INSTANCE = 0x15,
    FUNCTION_POINTER = 0x1b,
    VECTOR = 0x1d,
    METHOD_PARAMETER = 0x1e,
    REQUIRED_MODIFIER = 0x1f,
    OPTIONAL_MODIFIER = 0x20,
    BY_HANDLE = 0x21,
    MODIFIER_BY_HANDLE = 0x22,
    IN_OTHER_MODULE = 0x3f,
};

static const char *const PRIMITIVES[] = {
    [0x01] = "void",        [0x02] = "bool",   [0x03] = "wchar",          [0x04] = "int8",
    [0x05] = "uint8",       [0x06] = "int16",  [0x07] = "uint16",         [0x08] = "int32",
    [0x09] = "uint32",      [0x0a] = "int64",  [0x0b] = "uint64",         [0x0c] = "float32",
    [0x0d] = "float64",     [0x0e] = "string", [0x16] = "refany",         [0x18] = "native int",
    [0x19] = "native uint", [0x1c] = "object", [0x3e] = "System.__Canon",
};

enum {
    // The low two bits of an encoded type, and of the scope of a TypeRef.
    IS_DEFINITION = 0,
    IS_REFERENCE = 1,
    IS_SPECIFICATION = 2,
    SCOPE_IS_TYPE = 3,

    VISIBILITY_MASK = 7,
    FIRST_NESTED_VISIBILITY = 2,
    IS_GENERIC_METHOD = 0x10,
    HIGHEST_RANK = 32,
    DEEPEST = 64,
    MOST_TYPES = 2048,
    LONGEST_TEXT = 64 << 10,
};

struct printer {
    struct buffer *out; // NULL while a type is skipped
    struct signature_modules modules;
    struct type_namer namer;
    bool is_parameter; // the runtime gives a parameter's type without those that enclose it
    const struct metadata *first_used;
    unsigned depth, types;
    bool failed;
};

static bool is_primitive(uint32_t element) {
    return element < COUNT_OF(PRIMITIVES) && PRIMITIVES[element];
}

static void put(struct printer *printer, const char *text) {
    if (printer->out)
        buffer_append_text(printer->out, text);
}

static bool enter(struct printer *printer) {
    printer->failed |= ++printer->depth > DEEPEST || ++printer->types > MOST_TYPES ||
                       (printer->out && printer->out->size > LONGEST_TEXT);
    return !printer->failed;
}

// NOLINTBEGIN(misc-no-recursion): `enter` bounds the depth.
static void put_name(struct printer *printer, const struct metadata *metadata, bool is_definition,
                     uint32_t row) {
    if (!enter(printer))
        return;
    uint32_t scope = is_definition ? 0 : metadata_number(metadata, TYPE_REF_SCOPE, row);
    bool is_nested = is_definition ? (metadata_number(metadata, TYPE_DEF_FLAGS, row) &
                                      VISIBILITY_MASK) >= FIRST_NESTED_VISIBILITY
                                   : (scope & 3) == SCOPE_IS_TYPE;
    if (is_nested && !printer->is_parameter) {
        put_name(printer, metadata, is_definition,
                 is_definition ? metadata_enclosing_type(metadata, row) : scope >> 2);
        put(printer, "+");
    }
    size_t before = printer->out->size;
    printer->failed |= !metadata_append_text(
        metadata, is_definition ? TYPE_DEF_NAMESPACE : TYPE_REF_NAMESPACE, row, printer->out);
    if (printer->out->size > before)
        put(printer, ".");
    printer->failed |= !metadata_append_text(
        metadata, is_definition ? TYPE_DEF_NAME : TYPE_REF_NAME, row, printer->out);
    printer->depth--;
}

static void put_type(struct printer *printer, const struct metadata *metadata,
                     struct region *signature);

static void put_token(struct printer *printer, const struct metadata *metadata, uint32_t token) {
    if (!printer->out)
        return;
    if (!printer->first_used)
        printer->first_used = metadata;
    if (!metadata || (token & 3) > IS_SPECIFICATION) {
        printer->failed = true;
    } else if ((token & 3) == IS_SPECIFICATION) {
        struct region specification = metadata_blob(metadata, TYPE_SPEC_SIGNATURE, token >> 2);
        put_type(printer, metadata, &specification);
    } else {
        put_name(printer, metadata, (token & 3) == IS_DEFINITION, token >> 2);
    }
}

static void put_list(struct printer *printer, const struct metadata *metadata,
                     struct region *signature, uint32_t count) {
    for (uint32_t index = 0; index < count && !printer->failed; index++) {
        put(printer, index ? "," : "");
        put_type(printer, metadata, signature);
    }
}

static void put_method(struct printer *printer, const struct metadata *metadata,
                       struct region *signature) {
    if (region_fixed(signature, 1) & IS_GENERIC_METHOD)
        region_compressed(signature);
    uint32_t count = region_compressed(signature);
    put_type(printer, metadata, signature); // the result
    put(printer, " (");
    put_list(printer, metadata, signature, count);
    put(printer, ")");
}

static void put_shape(struct printer *printer, struct region *signature) {
    uint32_t rank = region_compressed(signature);
    for (int list = 0; list < 2; list++) { // sizes, then lower bounds
        uint32_t count = region_compressed(signature);
        printer->failed |= count > rank || rank > HIGHEST_RANK;
        for (; count && !printer->failed; count--)
            region_compressed(signature);
    }
    put(printer, "[");
    for (; rank > 1 && !printer->failed; rank--)
        put(printer, ",");
    put(printer, "]");
}

static void put_handle(struct printer *printer, struct region *signature) {
    uint64_t handle;
    printer->failed |= !printer->namer.append || !region_read(signature, &handle, sizeof handle) ||
                       !printer->namer.append(printer->namer.context, handle, printer->out);
}

static void put_type(struct printer *printer, const struct metadata *metadata,
                     struct region *signature) {
    if (!enter(printer))
        return;
    uint32_t element = region_fixed(signature, 1), number;
    switch (element) {
    case POINTER:
    case REFERENCE:
    case VECTOR:
        put_type(printer, metadata, signature);
        put(printer, element == POINTER ? "*" : element == REFERENCE ? "&" : "[]");
        break;
    case VALUE_TYPE:
    case CLASS:
        put_token(printer, metadata, region_compressed(signature));
        break;
    case TYPE_PARAMETER:
    case METHOD_PARAMETER:
        number = region_compressed(signature);
        if (printer->out)
            buffer_printf(printer->out, element == TYPE_PARAMETER ? "!%u" : "!!%u", number);
        break;
    case ARRAY:
        put_type(printer, metadata, signature);
        put_shape(printer, signature);
        break;
    case GENERIC_INSTANCE: // IN_OTHER_MODULE covers the definition, not the arguments
        put_type(printer, metadata, signature);
        put(printer, "[");
        put_list(printer, printer->modules.home, signature, region_compressed(signature));
        put(printer, "]");
        break;
    case FUNCTION_POINTER:
        put(printer, "fnptr ");
        put_method(printer, metadata, signature);
        break;
    case REQUIRED_MODIFIER:
    case OPTIONAL_MODIFIER:
        region_compressed(signature);
        put_type(printer, metadata, signature);
        break;
    case BY_HANDLE:
        put_handle(printer, signature);
        break;
    case MODIFIER_BY_HANDLE: // whether it is required, and the handle
        region_skip(signature, 1 + sizeof(uint64_t));
        put_type(printer, metadata, signature);
        break;
    case IN_OTHER_MODULE:
        number = region_compressed(signature);
        put_type(printer,
                 printer->modules.find ? printer->modules.find(printer->modules.context, number)
                                       : NULL,
                 signature);
        break;
    default:
        printer->failed |= !is_primitive(element);
        put(printer, printer->failed ? "" : PRIMITIVES[element]);
    }
    printer->failed |= signature->failed;
    printer->depth--;
}
// NOLINTEND(misc-no-recursion)

bool signature_append_definition(const struct metadata *metadata, uint32_t row,
                                 struct buffer *out) {
    struct printer printer = {.out = out};
    put_name(&printer, metadata, true, row);
    return !printer.failed;
}

bool signature_append_method(const struct metadata *metadata, struct region signature,
                             struct buffer *out) {
    return signature_append_stored(metadata, signature, (struct type_namer){0}, out);
}

bool signature_append_stored(const struct metadata *metadata, struct region signature,
                             struct type_namer namer, struct buffer *out) {
    struct printer printer = {
        .out = out, .modules.home = metadata, .namer = namer, .is_parameter = true};
    put_method(&printer, metadata, &signature);
    return !printer.failed;
}

const struct metadata *signature_append_type(struct signature_modules modules,
                                             const struct metadata *metadata,
                                             struct region *signature, struct buffer *out) {
    struct printer printer = {.out = out, .modules = modules};
    put_type(&printer, metadata, signature);
    return printer.failed ? NULL : printer.first_used;
}

bool signature_take_primitive(struct region *signature) {
    if (!is_primitive(region_fixed_at(*signature, 0, 1)))
        return false;
    region_skip(signature, 1);
    return true;
}

void signature_skip_type(struct region *signature) {
    struct printer printer = {0};
    put_type(&printer, NULL, signature);
    if (printer.failed)
        *signature = NO_REGION;
}

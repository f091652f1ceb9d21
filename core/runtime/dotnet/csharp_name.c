#include "runtime/dotnet/csharp_name.h"

#include <ctype.h>
#include <stdint.h>

#include "base/memory.h"

static const struct {
    const char *keyword, *in_signature, *in_library;
} primitives[] = {
    {"sbyte", "int8", "System.SByte"},
    {"byte", "uint8", "System.Byte"},
    {"short", "int16", "System.Int16"},
    {"ushort", "uint16", "System.UInt16"},
    {"int", "int32", "System.Int32"},
    {"uint", "uint32", "System.UInt32"},
    {"long", "int64", "System.Int64"},
    {"ulong", "uint64", "System.UInt64"},
    {"float", "float32", "System.Single"},
    {"double", "float64", "System.Double"},
    {"bool", "bool", "System.Boolean"},
    {"char", "wchar", "System.Char"},
    {"string", "string", "System.String"},
    {"object", "object", "System.Object"},
    {"nint", "native int", "System.IntPtr"},
    {"nuint", "native uint", "System.UIntPtr"},
    {"void", "void", "System.Void"},
    {"decimal", "decimal", "System.Decimal"},
    {"byte", "unsigned int8", NULL},
    {"ushort", "unsigned int16", NULL},
    {"uint", "unsigned int32", NULL},
    {"ulong", "unsigned int64", NULL},
    {"nuint", "native unsigned int", NULL},
    {"nuint", "unsigned int", NULL},
    {"nint", "int", NULL},
    {"TypedReference", "refany", NULL},
    {"TypedReference", "typedref", NULL},
};

static bool is_in_name(char byte) {
    return isalnum((unsigned char)byte) || (unsigned char)byte >= 0x80 ||
           (byte && strchr("_.+/`!$@-|={}", byte));
}

static void skip_past(struct span *text, const char *closer) {
    const char *end = span_find(*text, closer);
    text->start = end ? end + strlen(closer) : text->end;
}

static bool skip_word(struct span *text, const char *word) {
    struct span rest = *text;
    if (!word || !span_skip(&rest, word) || (span_size(rest) && is_in_name(*rest.start)))
        return false;
    *text = rest;
    return true;
}

// Drops one thing that C# does not write, if the text begins with one.
static bool skip_noise(struct span *text) {
    if (span_skip(text, "class ") || span_skip(text, "valuetype ") ||
        span_skip(text, "value class ")) {
        if (span_skip(text, "[")) // the assembly
            skip_past(text, "]");
    } else if (span_skip(text, "/*")) {
        skip_past(text, "*/");
    } else if (span_skip(text, "modreq(") || span_skip(text, "modopt(")) {
        skip_past(text, ")");
    } else if (skip_word(text, "required_modifier") || skip_word(text, "optional_modifier")) {
        span_skip(text, " ");
        skip_past(text, " ");
    } else {
        return span_skip(text, " ");
    }
    return true;
}

// Drops the count of type parameters, "`2", and joins nested types with dots.
static void append_plain_name(struct buffer *out, struct span name) {
    for (const char *at = name.start; at < name.end; at++) {
        if (*at != '`')
            buffer_append(out, *at == '+' || *at == '/' ? "." : at, 1);
        else
            while (at + 1 < name.end && isdigit((unsigned char)at[1]))
                at++;
    }
}

// A signature only numbers type parameters. The type's become T, T2 and so on, the method's U, U2.
static bool take_type_parameter(struct buffer *out, struct span *text) {
    struct span rest = *text;
    const char *letter = span_skip(&rest, "!!") ? "U" : span_skip(&rest, "!") ? "T" : NULL;
    if (!letter || !span_size(rest) || !isdigit((unsigned char)*rest.start))
        return false;
    unsigned number = 0;
    for (; span_size(rest) && isdigit((unsigned char)*rest.start); rest.start++)
        number = number * 10 + (unsigned)(*rest.start - '0');
    buffer_append_text(out, letter);
    if (number)
        buffer_printf(out, "%u", number + 1);
    *text = rest;
    return true;
}

static void take_name(struct buffer *out, struct span *text) {
    for (size_t at = 0; at < COUNT_OF(primitives); at++) {
        if (skip_word(text, primitives[at].in_signature) ||
            skip_word(text, primitives[at].in_library)) {
            buffer_append_text(out, primitives[at].keyword);
            return;
        }
    }
    struct span name = {text->start, text->start};
    for (; name.end < text->end && is_in_name(*name.end); name.end++)
        if (*name.end == '.')
            name.start = name.end + 1;
    append_plain_name(out, name);
    text->start = name.end;
}

// Square brackets hold either an array's shape, such as "[]" or "[0...,0...]", or type arguments.
static bool take_array_shape(struct buffer *out, struct span *text) {
    struct span shape = *text;
    if (!span_skip(&shape, "[") || !span_size(shape) ||
        !(isdigit((unsigned char)*shape.start) || strchr("],.*", *shape.start)))
        return false;
    skip_past(text, "]");
    buffer_append_char(out, '[');
    for (const char *at = shape.start; at < text->start; at++)
        if (*at == ',')
            buffer_append_char(out, ',');
    buffer_append_char(out, ']');
    return true;
}

// A function pointer is a word and a whole signature, of which C# has no short form.
static bool take_function_pointer(struct buffer *out, struct span *text) {
    size_t unfinished = 0;
    do {
        if (span_skip(text, "fnptr ") || span_skip(text, "method "))
            unfinished++;
        else if (!unfinished)
            return false;
        else if (!skip_noise(text))
            unfinished -= *text->start++ == ')';
    } while (unfinished && span_size(*text));
    buffer_append_text(out, "delegate*");
    return true;
}

// Appends types with no namespaces, token by token.
static void append_types(struct buffer *out, struct span text) {
    while (span_size(text)) {
        if (skip_noise(&text) || take_array_shape(out, &text) || take_type_parameter(out, &text) ||
            take_function_pointer(out, &text))
            continue;
        if (is_in_name(*text.start))
            take_name(out, &text);
        else if (span_skip(&text, ","))
            buffer_append_text(out, ", ");
        else if (span_skip(&text, "["))
            buffer_append_char(out, '<');
        else if (span_skip(&text, "]"))
            buffer_append_char(out, '>');
        else
            buffer_append_char(out, *text.start++);
    }
}

// A signature does not tell `ref` from `in` and `out`.
static void append_parameter(struct buffer *out, struct span parameter) {
    static const char by_reference[] = "ref ";
    size_t first = out->size, extra = strlen(by_reference);
    append_types(out, parameter);
    if (out->size == first || out->bytes[out->size - 1] != '&')
        return;
    out->size--;
    buffer_reserve(out, extra);
    memmove(out->bytes + first + extra, out->bytes + first, out->size - first);
    memcpy(out->bytes + first, by_reference, extra);
    out->size += extra;
}

static void append_parameters(struct buffer *out, struct span list) {
    int depth = 0;
    buffer_append_char(out, '(');
    for (const char *at = list.start; at < list.end; at++) {
        depth +=
            (*at == '<' || *at == '[' || *at == '(') - (*at == '>' || *at == ']' || *at == ')');
        if (*at == ',' && depth <= 0) {
            append_parameter(out, (struct span){list.start, at});
            buffer_append_text(out, ", ");
            list.start = at + 1;
        }
    }
    append_parameter(out, list);
    buffer_append_char(out, ')');
}

// A type or method keeps its whole name; its type arguments are shortened like parameters.
static void append_with_arguments(struct buffer *out, struct span name) {
    const char *bracket = span_find(name, "["), *end = bracket ? bracket : name.end;
    append_plain_name(out, (struct span){name.start, end});
    append_types(out, (struct span){end, name.end});
}

const char *csharp_name_find_parameters(struct span signature) {
    const char *close = span_find_last(signature, ')');
    size_t depth = 1;
    for (const char *at = close; at && at > signature.start;) {
        at--;
        if (*at == ')')
            depth++;
        else if (*at == '(' && --depth == 0)
            return at;
    }
    return NULL;
}

void csharp_name_append(struct buffer *out, struct span type, struct span method,
                        struct span signature) {
    append_with_arguments(out, type);
    if (span_size(type))
        buffer_append_char(out, '.');
    append_with_arguments(out, method);
    const char *open = csharp_name_find_parameters(signature);
    if (open)
        append_parameters(out, (struct span){open + 1, span_find_last(signature, ')')});
}

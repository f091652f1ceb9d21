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
        if (*at == '\\') // the runtime puts one before a comma in a type's name
            continue;
        if (*at != '`')
            buffer_append(out, *at == '+' ? "." : at, 1);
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
        if (*name.end == '.' || *name.end == '/') // only a perf map has "Outer/" in a signature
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

// The runtime prints a function pointer with its whole signature. It is shortened to "delegate*".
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

// The compiler passes a local function the variables that it captures, in parameters at the end.
static bool is_closure(struct span parameter) {
    return span_find(parameter, "<>c__DisplayClass") && parameter.end[-1] == '&';
}

static void append_parameters(struct buffer *out, struct span list) {
    int depth = 0;
    const char *separator = "";
    buffer_append_char(out, '(');
    for (const char *at = list.start; at <= list.end; at++) {
        if (at < list.end && (*at != ',' || depth > 0)) {
            depth +=
                (*at == '<' || *at == '[' || *at == '(') - (*at == '>' || *at == ']' || *at == ')');
            continue;
        }
        struct span parameter = {list.start, at};
        if (!is_closure(parameter)) {
            buffer_append_text(out, separator);
            append_parameter(out, parameter);
        }
        separator = ", ";
        list.start = at + 1;
    }
    buffer_append_char(out, ')');
}

// The sum of the counts such as "`2" in a type's name.
static size_t count_type_parameters(struct span name) {
    size_t total = 0;
    for (const char *mark; (mark = span_find(name, "`"));) {
        size_t count = 0;
        for (name.start = mark + 1; span_size(name) && isdigit((unsigned char)*name.start);)
            count = count * 10 + (size_t)(*name.start++ - '0');
        total += count;
    }
    return total;
}

// Appends the first `count` of "[A,B]" as "<A, B>".
static void append_first_arguments(struct buffer *out, struct span list, size_t count) {
    if (!count || !span_skip(&list, "["))
        return;
    const char *at = list.start;
    for (int depth = 0; at < list.end; at++) {
        depth += (*at == '[') - (*at == ']');
        if (depth < 0 || (depth == 0 && *at == ',' && --count == 0))
            break;
    }
    buffer_append_char(out, '<');
    append_types(out, (struct span){list.start, at});
    buffer_append_char(out, '>');
}

// Cuts a name at its type arguments, and returns them.
static struct span split_off_arguments(struct span *name) {
    const char *bracket = span_find(*name, "[");
    struct span arguments = {bracket ? bracket : name->end, name->end};
    name->end = arguments.start;
    return arguments;
}

// A name that the compiler has generated: "<OWNER>" and a suffix, whose first letter gives its
// kind.
struct made_name {
    struct span owner, suffix;
};

static bool is_made(struct span name, const char *kind, struct made_name *made) {
    const char *close = span_find_last(name, '>');
    if (!close || *name.start != '<')
        return false;
    *made = (struct made_name){{name.start + 1, close}, {close + 1, name.end}};
    return span_skip(&made->suffix, kind);
}

// Takes the innermost of nested types off `type`, if the compiler made it and it is of this kind.
static bool take_made_type(struct span *type, const char *kind, struct made_name *made) {
    const char *plus = span_find_last(*type, '+');
    if (!plus || !is_made((struct span){plus + 1, type->end}, kind, made))
        return false;
    type->end = plus;
    return true;
}

// The name of a type cannot hold dots, so there an interface's method has dashes instead.
static void append_owner(struct buffer *out, struct span owner) {
    if (span_equals(owner, "<Main>$")) // top-level statements
        owner = span_of("Main");
    for (const char *at = owner.start; at < owner.end; at++)
        if (*at != '\\')
            buffer_append(out, *at == '-' ? "." : at, 1);
}

// "<Run>b__3_1" is lambda 1 of Run, and "<Run>g__Add|3_2" its local function Add. The 3 is Run's
// place in its type, which is left out because any edit changes it.
static bool append_inner_function(struct buffer *out, struct span method) {
    struct made_name made;
    if (is_made(method, "b__", &made)) {
        const char *mark = span_find_last(made.suffix, '_');
        append_owner(out, made.owner);
        buffer_append_text(out, ".lambda#");
        made.suffix.start = mark ? mark + 1 : made.suffix.start;
    } else if (is_made(method, "g__", &made)) {
        const char *mark = span_find(made.suffix, "|");
        append_owner(out, made.owner);
        buffer_append_char(out, '.');
        made.suffix.end = mark ? mark : made.suffix.end;
    } else {
        return false;
    }
    buffer_append(out, made.suffix.start, span_size(made.suffix));
    return true;
}

static void append_method(struct buffer *out, struct span method, bool is_from_type) {
    if (append_inner_function(out, method))
        return;
    if (is_from_type || span_equals(method, "<Main>$")) {
        append_owner(out, method);
        return;
    }
    struct span arguments = split_off_arguments(&method);
    append_plain_name(out, method);
    append_types(out, arguments);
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
    struct span arguments = split_off_arguments(&type), whole_type = type;
    struct made_name made;
    bool is_state_machine = span_equals(method, "MoveNext") && take_made_type(&type, "d", &made);
    if (is_state_machine)
        method = made.owner;
    if (is_made(method, "b__", &made) || is_made(method, "g__", &made))
        take_made_type(&type, "c", &made); // it holds what they capture

    // If a generated type was removed, its extra type arguments are the method's, and are left out.
    append_plain_name(out, type);
    if (type.end == whole_type.end)
        append_types(out, arguments);
    else
        append_first_arguments(out, arguments, count_type_parameters(type));
    if (span_size(type))
        buffer_append_char(out, '.');
    append_method(out, method, is_state_machine);

    const char *open = csharp_name_find_parameters(signature);
    if (is_state_machine)
        buffer_append_text(out,
                           span_find(signature, "bool") ? "(...) [iterator]" : "(...) [async]");
    else if (open)
        append_parameters(out, (struct span){open + 1, span_find_last(signature, ')')});
}

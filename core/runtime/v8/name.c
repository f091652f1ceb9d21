// V8's --perf-basic-prof writes JS:*heavy /app/burn.js:3:15, where the star is the tier.
#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtime/v8/name.h"
#include "symbols/lines.h"

// A function that starts beyond this column is taken to be minified. Such functions share both
// lines and names, so their column is shown too.
#define MINIFIED_COLUMN 200

static bool skip_any(struct span *text, const char *const *prefixes, size_t count) {
    for (size_t at = 0; at < count; at++)
        if (span_skip(text, prefixes[at]))
            return true;
    return false;
}

static void take_tier(struct jit_name *parsed, struct span *text) {
    static const struct {
        const char *mark, *tier;
    } tiers[] = {{"~", "interpreted"}, {"^", "baseline"}, {"+", "maglev"},
                 {"*", "optimized"},   {"o+", "maglev"},  {"o*", "optimized"}};
    for (size_t at = 0; at < COUNT_OF(tiers); at++) {
        if (span_skip(text, tiers[at].mark)) {
            span_skip(text, "'"); // specialised for one closure
            buffer_append_text(&parsed->tier, tiers[at].tier);
            parsed->kind = tiers[at].mark[0] == '~' ? SYMBOL_INTERPRETED : SYMBOL_JIT;
            return;
        }
    }
}

// Takes ":NUMBER" off the end. Returns 0 if it is not there.
static uint32_t take_last_number(struct span *text) {
    const char *colon = span_find_last(*text, ':');
    uint64_t number;
    if (!colon || scan_decimal(colon + 1, &number) != text->end || number > UINT32_MAX)
        return 0;
    text->end = colon;
    return (uint32_t)number;
}

// The space between a function and its file, either of which may hold spaces too.
static const char *find_separator(struct span text) {
    static const char *const file_starts[] = {" /", " file:", " node:", " http:", " https:"};
    if (text.start[0] == ' ')
        return text.start;
    for (size_t at = 0; at < COUNT_OF(file_starts); at++) {
        const char *space = span_find(text, file_starts[at]);
        if (space)
            return space;
    }
    return span_find_last(text, ' ');
}

// Node's own modules keep their whole name, and an index.js its folder.
static const char *short_file_name(const char *path) {
    if (!*path)
        return "eval";
    if (text_starts_with(path, "node:"))
        return path;
    const char *name = text_base_name(path);
    if (name == path || !text_starts_with(name, "index."))
        return name;
    const char *slash = span_find_last((struct span){path, name - 1}, '/');
    return slash ? slash + 1 : path;
}

void v8_name_append(struct buffer *name, struct span function, struct v8_place place) {
    if (span_size(function))
        buffer_append(name, function.start, span_size(function));
    else
        buffer_append_text(name, "<anonymous>");
    if (!place.file)
        return;
    buffer_printf(name, " (%s", short_file_name(place.file));
    if (place.line)
        buffer_printf(name, ":%" PRIu32, place.line);
    if (place.column && (!span_size(function) || place.column >= MINIFIED_COLUMN))
        buffer_printf(name, ":%" PRIu32, place.column);
    buffer_append_char(name, ')');
}

static void parse_function(struct jit_name *parsed, struct span text) {
    take_tier(parsed, &text);
    struct span located = text;
    uint32_t last = take_last_number(&located), before_last = take_last_number(&located);
    const char *space = last ? find_separator(located) : NULL;
    struct v8_place place = {0};
    if (space) {
        buffer_append(&parsed->file, space + 1, (size_t)(located.end - space - 1));
        parsed->line = before_last ? before_last : last;
        place = (struct v8_place){buffer_text(&parsed->file), parsed->line, before_last ? last : 0};
        text.end = space;
    }
    v8_name_append(&parsed->name, text, place);
}

bool v8_name_parse(struct jit_name *parsed, const char *text, struct jit_name_hints hints) {
    static const char *const functions[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    static const char *const stubs[] = {"Builtin:", "BytecodeHandler:", "Handler:", "Stub:"};
    (void)hints;
    struct span rest = span_of(text);
    // "Script::run" is C++.
    const char *colon = strchr(text, ':');
    if (!colon || colon[1] == ':')
        return false;
    if (skip_any(&rest, functions, COUNT_OF(functions)))
        parse_function(parsed, rest);
    else if (skip_any(&rest, stubs, COUNT_OF(stubs)))
        jit_name_set_stub(parsed, text, strlen(text));
    else if (text_starts_with(text, "RegExp:"))
        buffer_append_text(&parsed->name, text);
    else
        return false;
    return true;
}

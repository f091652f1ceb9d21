// OpenJ9's -Xjit:perfTool writes java/lang/String.indexOf(II)I_warm.
#include "runtime/openj9/name.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/java_name.h"

enum {
    LONGEST_RECORD = 639,
    ADDRESS_DIGITS = 16
};

static bool starts_record(const char *text) {
    static const char digits[] = "0123456789ABCDEF";
    if (strspn(text, digits) != ADDRESS_DIGITS || text[ADDRESS_DIGITS] != ' ')
        return false;
    const char *size = text + ADDRESS_DIGITS + 1, *end = size + strspn(size, digits);
    return end > size && *end == ' ';
}

size_t openj9_measure_cut_record(const char *line, size_t size, bool is_last) {
    if (size < LONGEST_RECORD || !starts_record(line))
        return 0;
    bool ends_there = size == LONGEST_RECORD ? is_last : starts_record(line + LONGEST_RECORD);
    return ends_there ? LONGEST_RECORD : 0;
}

static bool is_stub(const char *text) {
    return text_starts_with(text, "JIT ") &&
           (text_ends_with(text, " thunk") || text_ends_with(text, " area"));
}

// "_fsd" after the level marks code compiled for full-speed debugging.
static bool is_level(struct span text) {
    static const char *const levels[] = {"no-opt",   "cold",      "warm",    "hot",
                                         "very-hot", "scorching", "unknown", "unknownHotness"};
    for (size_t at = 0; at < COUNT_OF(levels); at++) {
        struct span rest = text;
        if (span_skip(&rest, levels[at]) && (!span_size(rest) || span_equals(rest, "_fsd")))
            return true;
    }
    return false;
}

bool openj9_name_parse(struct jit_name *parsed, const char *text, struct jit_name_hints hints) {
    struct span all = span_of(text);
    if (is_stub(text)) {
        jit_name_set_stub(parsed, text, span_size(all));
        return true;
    }
    const char *open = text + strcspn(text, "(");
    const char *dot = span_find_last((struct span){text, open}, '.');
    if (!dot || dot == text || text + strcspn(text, " :") < dot)
        return false;
    const char *end = java_name_append(&parsed->name, (struct span){text, dot},
                                       (struct span){dot + 1, open}, (struct span){open, all.end});
    if (hints.is_cut)
        return true;
    if (!end || *end != '_' || !is_level((struct span){end + 1, all.end}))
        return false;
    buffer_append_text(&parsed->tier, end + 1);
    return true;
}

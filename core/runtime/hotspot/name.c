// The spellings of HotSpot's own Compiler.perfmap and of the agents that write maps for it.
#include "runtime/hotspot/name.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/java_name.h"

// The code that takes most of the time outside methods, for maps of unknown origin.
static bool is_known_stub(const char *text) {
    static const char *const names[] = {"Interpreter",
                                        "vtable chunks",
                                        "vtable stub",
                                        "itable stub",
                                        "adapters",
                                        "call_stub",
                                        "SafepointBlob",
                                        "ExceptionBlob",
                                        "DeoptimizationBlob",
                                        "UncommonTrapBlob",
                                        "InlineCacheBuffer",
                                        "MethodHandles adapters",
                                        "native signature handlers"};
    static const char *const prefixes[] = {"StubRoutines", "I2C/C2I adapters", "Shared Runtime ",
                                           "C1 Runtime ",  "C2 Runtime ",      "jni_fast_Get"};
    for (size_t at = 0; at < COUNT_OF(names); at++)
        if (strcmp(text, names[at]) == 0)
            return true;
    for (size_t at = 0; at < COUNT_OF(prefixes); at++)
        if (text_starts_with(text, prefixes[at]))
            return true;
    return text_ends_with(text, " Runtime1 stub");
}

const char *hotspot_stub_module(const char *name) {
    bool holds_many = strcmp(name, "Interpreter") == 0 || strcmp(name, "vtable chunks") == 0 ||
                      text_starts_with(name, "StubRoutines");
    return holds_many ? NULL : SYMBOL_VM_STUBS;
}

// Compiler.perfmap: int java.lang.String.indexOf(java.lang.String, int)
static bool parse_declaration(struct buffer *out, struct span text) {
    const char *space = text.start + strcspn(text.start, " (:<");
    const char *open = span_find_last(text, '(');
    if (*space != ' ' || !open || open < space || text.end[-1] != ')' || open[-1] == ' ')
        return false;
    const char *class_name = space + 1, *dot = span_find_last((struct span){class_name, open}, '.');
    if (!dot || dot == class_name || class_name + strcspn(class_name, " :(<") < dot ||
        span_find((struct span){dot, text.end}, ":"))
        return false;
    java_name_append(out, (struct span){class_name, dot}, (struct span){dot + 1, open},
                     span_of(""));
    buffer_append_char(out, '(');
    for (struct span rest = {open + 1, text.end - 1}; span_size(rest);) {
        const char *comma = span_find(rest, ","), *end = comma ? comma : rest.end;
        java_name_append_simple(out, (struct span){rest.start, end});
        rest.start = end;
        if (span_skip(&rest, ", ") || span_skip(&rest, ","))
            buffer_append_text(out, ", ");
    }
    buffer_append_char(out, ')');
    return true;
}

static bool append_member(struct buffer *out, struct span class_name, struct span member) {
    const char *open = span_find(member, "(");
    struct span method = {member.start, open ? open : member.end};
    return span_size(class_name) && span_size(method) &&
           java_name_append(out, class_name, method, (struct span){method.end, member.end}) ==
               member.end;
}

// perf-map-agent can list the methods inlined at an address: "OUTER->INNER" or "INNER in OUTER".
// As in every other map, the code counts for the method that was compiled.
static struct span outermost_method(struct span text) {
    const char *arrow = span_find(text, "->"), *within = span_find(text, " in ");
    if (arrow)
        text.end = arrow;
    else if (within)
        text.start = within + strlen(" in ");
    return text;
}

// perf-map-agent: Ljava/lang/String;::indexOf, or java.lang.String::indexOf with "dottedclass".
// libperf-jvmti: Ljava/lang/String;indexOf(II)I
static bool parse_agent_name(struct buffer *out, struct span text, struct jit_name_hints hints) {
    struct span class_name = {text.start, text.start + strcspn(text.start, ";:( <")};
    if (class_name.end >= text.end)
        return false;
    struct span member = {class_name.end, text.end};
    if (span_skip(&member, ";"))
        return span_skip(&class_name, "L") &&
               (span_skip(&member, "::") || span_find(member, "(")) &&
               append_member(out, class_name, member);
    // Without a package this could as well be C++.
    return (hints.is_own || span_find(class_name, ".")) && span_skip(&member, "::") &&
           !span_find(member, ":") && append_member(out, class_name, member);
}

bool hotspot_name_parse(struct jit_name *parsed, const char *text, struct jit_name_hints hints) {
    struct span all = span_of(text);
    // A single colon ends the tag of another runtime, after which may come any text.
    const char *colon = strchr(text, ':');
    if (!hints.is_own && colon && colon[1] != ':')
        return false;
    if (parse_declaration(&parsed->name, all) ||
        parse_agent_name(&parsed->name, outermost_method(all), hints))
        return true;
    // HotSpot's stubs have arbitrary names.
    if (!hints.is_own && !is_known_stub(text))
        return false;
    jit_name_set_stub(parsed, text, span_size(all));
    return true;
}

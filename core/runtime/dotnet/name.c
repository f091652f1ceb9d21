// .NET's perf map writes instance bool [System.Linq] Some.Type::Method(int32)[OptimizedTier1].
#include "runtime/dotnet/name.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/dotnet/csharp_name.h"

// "stub<12> GenerateResolveStub<...>": the serial number would keep equal stubs from adding up.
static bool parse_stub(struct jit_name *parsed, struct span text) {
    if (span_skip(&text, "stub<")) {
        text.start += strspn(text.start, "0123456789");
        if (!span_skip(&text, "> "))
            return false;
    } else if (!span_skip(&text, "stub ") && !text_starts_with(text.start, "ReportStubBlock<")) {
        return false;
    }
    jit_name_set_stub(parsed, text.start, span_size(text));
    return true;
}

// The method's assembly has a space on both sides; one within the result's type has none after it.
static bool find_assembly(struct span text, struct span *assembly) {
    for (const char *open; (open = span_find(text, " ["));) {
        text.start = open + strlen(" [");
        *assembly = (struct span){text.start, text.start + strcspn(text.start, "[]")};
        if (assembly->end + 2 <= text.end && text_starts_with(assembly->end, "] "))
            return true;
    }
    return false;
}

bool dotnet_name_parse(struct jit_name *parsed, const char *text, struct jit_name_hints hints) {
    struct span all = span_of(text), assembly;
    (void)hints;
    if (parse_stub(parsed, all))
        return true;
    const char *colons = strstr(text, "::");
    if (!colons || !find_assembly((struct span){text, colons}, &assembly))
        return false;
    const char *open = csharp_name_find_parameters((struct span){colons, all.end});
    if (!open)
        return false;

    struct span type = {assembly.end + strlen("] "), colons}, method = {colons + 2, open};
    SCOPED(buffer_free) struct buffer signature = {0};
    buffer_append(&signature, text, (size_t)(assembly.start - text));
    buffer_append_text(&signature, open);
    if (text_starts_with(method.start, "IL_STUB_"))
        jit_name_set_stub(parsed, method.start, span_size(method));
    else
        csharp_name_append(&parsed->name, type, method, span_of(buffer_text(&signature)));
    buffer_append(&parsed->module, assembly.start, span_size(assembly));
    const char *tier = strchr(strrchr(open, ')'), '[');
    if (tier)
        buffer_append(&parsed->tier, tier + 1, strcspn(tier + 1, "]"));
    return true;
}

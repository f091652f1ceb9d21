// Asks an assembly everything, for the tests and the fuzzer that give it malformed bytes.
#pragma once

#include "base/memory.h"
#include "runtime/dotnet/pdb.h"
#include "runtime/dotnet/ready_to_run.h"

struct answers {
    size_t names, precompiled, il_offsets, lines;
    bool is_unsound; // one of them broke a promise
};

static inline struct assembly *find_always(void *assembly, const char *name) {
    (void)name;
    return assembly;
}

// `other` stands for any assembly that the first refers to. RVAs are asked for in steps of
// `stride`.
static inline struct answers ask_everything(struct assembly *assembly, struct assembly *other,
                                            uint32_t stride) {
    struct answers answers = {0};
    SCOPED(buffer_free) struct buffer text = {0};
    for (uint32_t row = 0, line; row < 48; row++, text.size = 0) {
        answers.names +=
            assembly_append_type(assembly, assembly_method_owner(assembly, row), &text) &&
            assembly_append_method(assembly, row, &text, &text);
        answers.is_unsound |= strlen(buffer_text(&text)) != text.size;
        answers.lines += pdb_find_line(assembly, row, 3 * row, &text, &line);
    }
    for (uint32_t step = 0, rva, il_offset; step < 256; step++, text.size = 0) {
        struct precompiled found;
        if (!ready_to_run_rva(assembly, (uint64_t)step * stride, &rva))
            continue;
        enum precompiled_finding finding = ready_to_run_find(
            assembly, rva, (struct assembly_finder){find_always, other}, &found, &text);
        answers.is_unsound |=
            finding != PRECOMPILED_NOTHING && (rva < found.start || rva >= found.end);
        if (finding != PRECOMPILED_METHOD)
            continue;
        answers.is_unsound |= found.assembly != assembly && found.assembly != other;
        answers.precompiled += assembly_append_method(found.assembly, found.row, &text, &text);
        answers.il_offsets += ready_to_run_find_il(assembly, &found, rva, &il_offset);
    }
    return answers;
}

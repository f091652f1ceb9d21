#include "symbols/symbol.h"

#include <string.h>
#include <strings.h>

#include "base/interner.h"

static const char *const kind_names[SYMBOL_KIND_COUNT] = {
    [SYMBOL_NATIVE] = "native",   [SYMBOL_KERNEL] = "kernel",           [SYMBOL_JIT] = "jit",
    [SYMBOL_INLINED] = "inlined", [SYMBOL_INTERPRETED] = "interpreted", [SYMBOL_STUB] = "stub",
    [SYMBOL_MARKER] = "marker",   [SYMBOL_UNKNOWN] = "unknown",
};

const struct symbol *symbol_keep_label(struct interner *labels, const struct symbol *label) {
    struct symbol copy;
    memset(&copy, 0, sizeof copy); // the padding too
    copy.kind = label->kind;
    copy.name = label->name;
    copy.module = label->module;
    copy.tier = label->tier;
    copy.file = label->file;
    copy.loaded_from = label->loaded_from;
    copy.includes = label->includes;
    copy.line = label->line;
    return (const void *)interner_get(labels, interner_add(labels, &copy, sizeof copy));
}

const char *symbol_kind_name(enum symbol_kind kind) {
    return kind_names[kind < SYMBOL_KIND_COUNT ? kind : SYMBOL_UNKNOWN];
}

bool symbol_kind_parse(const char *name, enum symbol_kind *kind) {
    for (enum symbol_kind each = 0; each < SYMBOL_KIND_COUNT; each++) {
        if (strcasecmp(name, kind_names[each]) == 0) {
            *kind = each;
            return true;
        }
    }
    return false;
}

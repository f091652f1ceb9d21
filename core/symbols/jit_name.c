#include "symbols/jit_name.h"

#include "base/text.h"

void jit_name_clear(struct jit_name *parsed) {
    parsed->name.size = parsed->module.size = parsed->tier.size = parsed->file.size = 0;
    parsed->line = 0;
    parsed->kind = SYMBOL_JIT;
}

void jit_name_set_stub(struct jit_name *parsed, const char *text, size_t size) {
    parsed->kind = SYMBOL_STUB;
    parsed->name.size = 0;
    buffer_append_char(&parsed->name, '[');
    buffer_append(&parsed->name, text, size);
    buffer_append_char(&parsed->name, ']');
}

void jit_name_parse(struct jit_name *parsed, const char *text, bool is_cut, struct symbol *symbol) {
    struct jit_name_hints hints = {is_cut, parsed->dialect.is_own};
    // Names in brackets come from the maps in jitprof's own bundles.
    bool is_bracketed = text[0] == '[' && text_ends_with(text, "]");
    jit_name_clear(parsed);
    if (is_bracketed || !parsed->dialect.parse || !parsed->dialect.parse(parsed, text, hints)) {
        jit_name_clear(parsed);
        buffer_append_text(&parsed->name, text);
    }
    if (is_bracketed)
        parsed->kind = strcmp(text, SYMBOL_AMBIGUOUS) == 0 ? SYMBOL_UNKNOWN : SYMBOL_STUB;
    if (is_cut && parsed->kind != SYMBOL_STUB)
        buffer_append_text(&parsed->name, JIT_NAME_CUT_MARK);
    symbol->name = buffer_text(&parsed->name);
    symbol->module = buffer_text(&parsed->module);
    symbol->tier = buffer_text(&parsed->tier);
    symbol->file = buffer_text(&parsed->file);
    symbol->line = parsed->line;
    symbol->kind = parsed->kind;
}

void jit_name_free(struct jit_name *parsed) {
    buffer_free(&parsed->name);
    buffer_free(&parsed->module);
    buffer_free(&parsed->tier);
    buffer_free(&parsed->file);
}

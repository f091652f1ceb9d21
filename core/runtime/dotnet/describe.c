#include "runtime/dotnet/describe.h"

#include "base/memory.h"
#include "runtime/dotnet/csharp_name.h"
#include "runtime/dotnet/modules.h"
#include "runtime/dotnet/pdb.h"

// By the runtime's StubCodeBlockKind.
enum {
    PRECODE = 2
};
static const char *const STUBS[] = {
    [1] = "[jump stub]",
    [PRECODE] = "[method entry stub]",
    [3] = "[helper stub]",
    [6] = "[interface dispatch stub]",
    [7] = "[interface resolve stub]",
    [8] = "[interface lookup stub]",
    [9] = "[virtual call stub]",
};

// Where a stub ends is not known.
static bool describe_stub(struct clr_code *code, uint64_t pc, const char *name) {
    code->symbol =
        (struct symbol){.kind = SYMBOL_STUB, .name = "[stub]", .start = pc, .end = pc + 1};
    if (name) {
        code->symbol.name = name;
        code->symbol.module = SYMBOL_VM_STUBS;
    }
    return true;
}

static bool describe_method(const struct clr *clr, struct clr_code *code, uint64_t start,
                            uint64_t end, const char *tier) {
    struct clr_method *method = &code->method;
    csharp_name_append(&code->name, span_of(buffer_text(&method->type)),
                       span_of(buffer_text(&method->name)),
                       span_of(buffer_text(&method->signature)));
    code->symbol = (struct symbol){
        .kind = SYMBOL_JIT,
        .start = start,
        .end = end,
        .name = buffer_text(&code->name),
        .module = method->assembly ? assembly_name(method->assembly) : NULL,
        .loaded_from = clr_assembly_path(clr, method->assembly),
        .tier = tier,
    };
    return true;
}

static bool describe_compiled(struct clr *clr, const struct clr_section *heap, uint64_t pc,
                              struct clr_code *code) {
    struct clr_body *body = &code->body;
    if (!clr_find_body(clr, heap, pc, body))
        return false;
    if (!body->method)
        return describe_stub(code, pc,
                             body->stub_kind < COUNT_OF(STUBS) ? STUBS[body->stub_kind] : NULL);
    return clr_read_method(clr, body->method, &code->method) &&
           describe_method(clr, code, body->start, body->end, NULL);
}

static bool describe_precompiled(struct clr *clr, uint64_t pc, struct clr_code *code) {
    struct clr_method *method = &code->method;
    const struct precompiled *found = &code->precompiled;
    enum precompiled_finding finding =
        ready_to_run_find(code->image, (uint32_t)(pc - code->base), clr_assembly_finder(clr),
                          &code->precompiled, &method->type);
    if (finding == PRECOMPILED_NOTHING)
        return describe_stub(code, pc, "[import stub]");
    if (finding != PRECOMPILED_METHOD)
        return false;
    method->assembly = found->assembly;
    method->row = found->row;
    return assembly_append_method(found->assembly, found->row, &method->name, &method->signature) &&
           describe_method(clr, code, code->base + found->start, code->base + found->end,
                           "ready-to-run");
}

static void begin(struct clr *clr, bool is_collectible, struct clr_code *code) {
    clr->descriptions++;
    clr->reads_collectible = is_collectible;
    struct clr_method *method = &code->method;
    method->type.size = method->name.size = method->signature.size = code->name.size = 0;
    method->row = 0;
    code->image = NULL;
    code->body = (struct clr_body){0};
}

bool clr_describe(struct clr *clr, const struct clr_section *section, uint64_t pc,
                  struct clr_code *code) {
    begin(clr, section->is_collectible, code);
    char byte;
    if (section->kind == CLR_LOOSE_STUBS)
        return remote_read(clr->pages, pc, &byte, 1) && describe_stub(code, pc, NULL);
    if (section->kind == CLR_PRECODES)
        return describe_stub(code, pc, STUBS[PRECODE]);
    if (section->kind == CLR_HEAP)
        return describe_compiled(clr, section, pc, code);
    code->image = clr_image_assembly(clr, section);
    code->base = section->start;
    return code->image && describe_precompiled(clr, pc, code);
}

bool clr_describe_in_file(struct clr *clr, const struct code_region *region, uint64_t pc,
                          struct clr_code *code) {
    begin(clr, false, code);
    code->image = clr_file_assembly(clr, region->start, region->path, region->file_offset);
    uint32_t rva;
    if (!code->image || !ready_to_run_rva(code->image, region->file_offset, &rva))
        return false;
    code->base = pc - rva;
    return describe_precompiled(clr, pc, code);
}

bool clr_describe_line(struct clr *clr, uint64_t pc, struct clr_code *code) {
    const struct clr_method *method = &code->method;
    uint32_t il_offset, line;
    if (!clr->wants_lines || !method->row)
        return false;
    bool has_il = code->image ? ready_to_run_find_il(code->image, &code->precompiled,
                                                     (uint32_t)(pc - code->base), &il_offset)
                              : clr_find_il(clr, &code->body, pc, &il_offset);
    clr_open_pdb(clr, method->assembly);
    code->file.size = 0;
    if (!has_il || !pdb_find_line(method->assembly, method->row, il_offset, &code->file, &line))
        return false;
    code->symbol.start = pc;
    code->symbol.end = pc + 1;
    code->symbol.file = buffer_text(&code->file);
    code->symbol.line = line;
    return true;
}

void clr_code_free(struct clr_code *code) {
    buffer_free(&code->method.type);
    buffer_free(&code->method.name);
    buffer_free(&code->method.signature);
    buffer_free(&code->name);
    buffer_free(&code->file);
}

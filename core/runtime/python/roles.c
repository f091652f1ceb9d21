#include "runtime/python/roles.h"

#include "base/memory.h"
#include "base/text.h"
#include "elf/elf_file.h"
#include "profile/pattern.h"

enum {
    LARGEST_DATA = 32 << 20,
    METHOD_FLAGS = 0x3ff,
    LONGEST_METHOD_NAME = 64,
    ROLE_BITS = 8,
};

// The first match counts. The compiler adds endings such as ".cold" and ".lto_priv.0".
static const struct {
    enum py_role role;
    const char *patterns[40];
} RULES[] = {
    {PY_LOOP, {"_PyEval_EvalFrameDefault*"}},
    {PY_COLLECTOR, {"gc_collect_main*", "_PyGC_Collect*", "collect", "collect.*"}},
    {PY_BUILTIN,
     {"builtin_*", "*_impl", "*_impl.*", "take_gil*", "PyEval_RestoreThread", "PyEval_Acquire*"}},
    {PY_PLUMBING, {"*ectorcall*",     "*Py*_*Call*",  "*PyEval_*",     "_TAIL_CALL_*",
                   "*call_function*", "*_fastcall*",  "do_call_core*", "cfunction_*",
                   "method_*",        "slot_*",       "type_call*",    "*call_method*",
                   "object_vacall*",  "gen_*",        "*PyIter_*",     "*PyRun_*",
                   "pyrun_*",         "run_mod*",     "run_eval_*",    "pymain_*",
                   "Py_*Main",        "t_bootstrap*", "thread_run*",   "pythread_wrapper*"}},
};

static enum py_role role_by_name(const char *name) {
    for (size_t index = 0; index < COUNT_OF(RULES); index++)
        for (const char *const *pattern = RULES[index].patterns; *pattern; pattern++)
            if (pattern_matches(*pattern, name))
                return RULES[index].role;
    return PY_HELPER;
}

// Finds the builtins' names in the PyMethodDef tables, which even a stripped file has. No list
// leads to all the tables, so an entry is recognised by its shape: a name, a function and flags.
// The tables are read from the process, where their pointers have been relocated. Returns false if
// that read fails.
static bool find_builtins(struct py_roles *roles, const struct runtime_process *process) {
    const struct elf_file *file = elf_image_file(process->image);
    GElf_Shdr data, text;
    if (!elf_file_find_section(file, ".data", &data) || data.sh_size > LARGEST_DATA ||
        !elf_file_find_section(file, ".text", &text))
        return true;
    size_t count = data.sh_size / WORD;
    SCOPED_FREE uint64_t *words = xcalloc(count + 1, WORD);
    if (!remote_read(process->live, process->bias + data.sh_addr, words, count * WORD))
        return false;
    SCOPED(buffer_free) struct buffer shown = {0};
    for (size_t index = 0; index + 2 < count; index++, shown.size = 0) {
        uint64_t function = words[index + 1] - process->bias, flags = words[index + 2];
        char name[LONGEST_METHOD_NAME];
        bool function_is_code = function - text.sh_addr < text.sh_size;
        bool name_is_code = words[index] - process->bias - text.sh_addr < text.sh_size;
        if (!function_is_code || name_is_code || !flags || flags > METHOD_FLAGS)
            continue;
        if (!remote_read_text(&process->pages->remote, words[index], name, sizeof name) || !*name ||
            text_plain_size(name, strlen(name)) != strlen(name))
            continue;
        buffer_printf(&shown, PY_BUILTIN_MARK "%s]", name);
        struct symbol label = {.kind = SYMBOL_STUB,
                               .name = interner_keep(&roles->labels, shown.bytes),
                               .module = SYMBOL_VM_STUBS};
        if (!id_map_get(&roles->builtins, function))
            id_map_set_pointer(&roles->builtins, function,
                               (void *)symbol_keep_label(&roles->labels, &label));
    }
    return true;
}

// Returns the role in the low ROLE_BITS. For a builtin with no symbol, the bits above hold its
// start.
static uint64_t work_out_role(struct py_roles *roles, struct elf_image *image, uint64_t address) {
    struct elf_function function;
    bool is_named = elf_image_find_function(image, address, &function);
    enum py_role role = is_named ? role_by_name(function.name) : PY_PLUMBING;
    uint64_t start, end;
    if (!elf_image_find_bounds(image, address, &start, &end) ||
        !id_map_get(&roles->builtins, start))
        return role;
    if (!is_named)
        return start << ROLE_BITS | PY_BUILTIN;
    return role == PY_HELPER ? PY_BUILTIN : role;
}

enum py_role py_role_at(struct py_roles *roles, const struct runtime_process *process,
                        uint64_t address, const struct symbol **label) {
    uint64_t known = id_map_get(&roles->by_address, address);
    if (!known) {
        // If the process has ended, this fails, and is tried again with the next process.
        if (!roles->has_builtins)
            roles->has_builtins = find_builtins(roles, process);
        known = work_out_role(roles, process->image, address);
        id_map_set(&roles->by_address, address, roles->has_builtins ? known : 0);
    }
    *label = known >> ROLE_BITS ? id_map_get_pointer(&roles->builtins, known >> ROLE_BITS) : NULL;
    return (enum py_role)(known % (1 << ROLE_BITS));
}

void py_roles_free(struct py_roles *roles) {
    id_map_free(&roles->by_address);
    id_map_free(&roles->builtins);
    interner_free(&roles->labels);
}

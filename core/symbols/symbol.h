// One name for an address range of one process over a span of time. Every source yields these.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum symbol_kind {
    SYMBOL_NATIVE, // from an ELF file
    SYMBOL_KERNEL,
    SYMBOL_JIT,
    SYMBOL_INLINED,
    SYMBOL_INTERPRETED,
    SYMBOL_STUB,    // runtime code that is no function; the name is in brackets
    SYMBOL_MARKER,  // no code at all, such as "[truncated]"
    SYMBOL_UNKNOWN, // code with no name, or with more than one
    SYMBOL_KIND_COUNT,
};

#define SYMBOL_KERNEL_PID 0
#define SYMBOL_FOREVER UINT64_MAX
#define SYMBOL_UNKNOWN_JIT_CODE "[unknown JIT code]"
#define SYMBOL_AMBIGUOUS "[ambiguous]"
// The module of a stub that has the runtime's own name for just that code, and so counts as named.
#define SYMBOL_VM_STUBS "VM stubs"
// With kind SYMBOL_UNKNOWN: between `since` and `settled`, the runtime may have freed any code.
#define SYMBOL_CODE_FREED "[code freed]"

struct inlining;

// One of kind SYMBOL_UNKNOWN with an empty name says that what held its range is gone.
struct symbol {
    uint64_t start, end;
    // The code arrived at some moment from `since` to `settled`, and is gone from `until` on. The
    // first two differ when a source has no time stamps and was only looked at now and then.
    uint64_t since, settled, until;
    const char *name;                 // as reports show it, without the tier
    const char *module, *tier, *file; // NULL or "" when unknown
    const struct inlining *inlining;  // NULL when an address is just one frame
    // Functions that were inlined here and whose code cannot be told from this one's, as a list of
    // symbols/inlining.h. NULL or "" when there are none.
    const char *includes;
    // For a marker that stands for a run of callers: their addresses in hexadecimal, innermost
    // first.
    const char *callers;
    uint32_t line; // 0 when unknown
    uint32_t pid;
    enum symbol_kind kind;
    const char *loaded_from; // the URL or path of the archive that held generated code, if known
};

// Native code that a runtime names has a made-up address instead, where no process can map.
static inline bool symbol_is_in_elf(const struct symbol *symbol) {
    return symbol->kind == SYMBOL_NATIVE && symbol->start >> 56 != 1;
}

// Where a source sends its symbols. What they point to lasts only for the call.
struct symbol_sink {
    void (*add)(void *context, const struct symbol *symbol);
    void *context;
};

// The one lasting copy of a frame's label, whose texts must already last.
struct interner;
const struct symbol *symbol_keep_label(struct interner *labels, const struct symbol *label);

const char *symbol_kind_name(enum symbol_kind kind);
bool symbol_kind_parse(const char *name, enum symbol_kind *kind);

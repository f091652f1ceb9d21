// One sample's walk up its stack, shared by the steps for native code and for runtimes.
#pragma once

#include "base/vector.h"
#include "elf/elf_image.h"
#include "symbols/symbol.h"
#include "unwind/frame.h"
#include "unwind/remote.h"

// An executable mapping, as seen from one address in it.
struct code_region {
    uint64_t start, end;
    struct elf_image *image; // NULL for generated code
    uint64_t file_offset;
    const char *path;
};

struct walked_frame {
    uint64_t address;           // for all but the first frame, one past the address to name
    const struct symbol *label; // shown in place of the address; one label always has one pointer
    uint64_t sp;                // set by `runtime_unwind`
};

struct walk {
    bool (*find_code)(void *context, uint64_t address, struct code_region *region);
    // If set, it asks the runtimes how to leave code that has tables of their own.
    bool (*find_rule)(void *context, uint64_t address, struct return_rule *rule);
    void *context;
    struct remote *memory;
    struct remote *instant; // what the BPF copier took with the sample; NULL without the copier
    bool stop_at_jit;
    uint64_t time;
    struct stack_copy stack;
    bool stack_is_cut;
    struct frame frame; // moves up the stack

    VECTOR(struct walked_frame) frames; // leaf first
    const char *ending;                 // a static marker that says why it stopped short, or NULL
    bool rooted;
    bool has_gap; // frames are known to be missing, wherever the walk ends
};

static inline void walk_add_label(struct walk *walk, const struct symbol *label) {
    vector_push(&walk->frames, (struct walked_frame){.label = label});
}

// Ends the walk, and returns false for a step to pass on.
static inline bool walk_break(struct walk *walk, const char *marker) {
    walk->ending = !walk->stack.overrun ? marker
                   : walk->stack_is_cut ? "[truncated]"
                                        : "[broken: stack not copied]";
    return false;
}

// Caches, for each address in a process's Go code, its frames and how to find its caller.
#pragma once

#include "runtime/go/table.h"
#include "unwind/walk.h"

// The runtime's functions that do not follow the ordinary pattern of call and return.
enum go_role {
    GO_ORDINARY,
    GO_SCHEDULES, // the thread no longer works for the goroutine that it came from
    GO_ENTERED_BY_C,
    // From here on, the stack pointer alone may not lead to the caller.
    GO_FIRST,    // of a goroutine or a thread
    GO_DEPARTS,  // leaves its stack for good, halfway through
    GO_SWITCHES, // runs a function on the system stack
    GO_GROWS,    // does so to grow the goroutine's stack, or to pre-empt it
    GO_CALLS_C,
    GO_CALLED_BY_C,
    GO_AWAY,     // stands on a goroutine's stack for a function that has switched
    GO_REALIGNS, // keeps its stack pointer elsewhere while it calls the vDSO or the C library
    GO_INJECTED, // a signal handler has made it look as if the interrupted code had called it
    GO_HANDLES_SIGNAL,
    GO_ENDS_SIGNAL,
};

struct go_site {
    const char *function;
    enum go_role role;
    uint32_t frame_size;
    uint32_t count;
    const struct symbol *labels[]; // the innermost first
};

// All zeros is an empty one.
struct go_sites {
    bool wants_lines;
    struct id_map by_address;
    struct arena arena;
    struct interner texts, labels;
};

#define GO_RUNTIME_MODULE "Go runtime"
#define GO_LIBRARY_MODULE "Go library"

// The file's table, which is opened once, or NULL.
struct go_table *go_table_of(struct elf_image *image);

// NULL if the address is not in Go's code.
const struct go_site *go_site_at(struct go_sites *sites, const struct walk *walk, uint64_t address);
void go_sites_free(struct go_sites *sites);

// Whether the instruction before `return_address` calls the site's function by its address.
bool go_site_is_called_before(struct go_sites *sites, const struct walk *walk,
                              const struct go_site *site, uint64_t return_address);

// Made by the compiler to adapt a call, which Go's own stack traces leave out.
bool go_label_is_wrapper(const struct symbol *label);

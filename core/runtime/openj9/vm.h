// What the parts of the OpenJ9 walker know about one JVM.
#pragma once

#include "base/buffer.h"
#include "base/interner.h"
#include "base/vector.h"
#include "runtime/openj9/layout.h"
#include "runtime/sighting.h"
#include "symbols/symbol.h"
#include "unwind/machine.h"
#include "unwind/reader.h"

// Whatever was on a stack can be freed only in a later pause of the VM: code in any pause, and a
// class in a pause that unloads classes. So time is divided into epochs, and each sign of such a
// pause starts a new one. A read in the sample's own epoch finds what the sample saw. So does a
// read of something that was there both before and after the sample.
struct j9_epoch {
    uint64_t number;
    uint64_t since; // nothing that was on a stack since then has been freed
    uint64_t sign;  // the VM's value that each such pause changes, as last read outside a pause
};

// One code cache, with the VM's table of what is where in it.
struct j9_code_table {
    uint64_t start, end, buckets;
};

enum {
    J9_RETURN_POINTS = 9
};

struct j9_vm {
    struct j9_layout layout;
    uint64_t address;
    struct remote *live, *pages;
    bool wants_lines;

    uint64_t call_in_pc, placeholder_pc, interpreter_glue;
    uint64_t return_points[J9_RETURN_POINTS]; // from compiled code to the interpreter
    VECTOR(struct j9_code_table) code_tables;
    bool has_looked_for_code; // in this batch

    uint64_t last_pause_at, unloaded_classes_at;
    struct j9_epoch code, classes;
    bool has_read; // this walk has read something that was not cached

    struct id_map threads; // tid -> J9VMThread
    uint64_t threads_read; // a time
    unsigned drafts;       // how many unfinished plans the copier has been given

    // Caches, which are dropped together when they have grown too large.
    struct arena arena;
    struct id_map methods, bodies, sites;

    struct interner labels; // their texts too
    struct buffer scratch;
};

// `live` sees the process as it is, and `pages` may keep what it has read for one batch.
struct j9_vm *j9_vm_open(uint64_t address, const struct j9_layout *layout, struct remote *live,
                         struct remote *pages, bool wants_lines);
void j9_vm_close(struct j9_vm *vm);

void j9_vm_begin_batch(struct j9_vm *vm);

// Whether something that this walk has read may have been freed while it was read.
bool j9_vm_freed_meanwhile(struct j9_vm *vm);

static inline struct reader j9_reader(const struct j9_vm *vm) {
    return (struct reader){.memory = vm->pages};
}

// Follows a signed 32-bit offset that counts from its own place. 0 stays 0.
uint64_t j9_read_relative(struct reader *reader, uint64_t address);

// Learns of code caches that are new. It does so only once in a batch.
void j9_vm_look_for_code(struct j9_vm *vm);
const struct j9_code_table *j9_code_table_of(const struct j9_vm *vm, uint64_t pc);
bool j9_is_return_point(const struct j9_vm *vm, uint64_t pc);

// Marks an item that was just read for a sample at `time` as valid for this epoch, if nothing may
// have been freed since that sample.
static inline void j9_confirm(struct sighting *sighting, const struct j9_epoch *epoch,
                              uint64_t time) {
    if (time >= epoch->since)
        sighting->epoch = epoch->number;
}

// What the parts of the HotSpot walker share.
#pragma once

#include "base/buffer.h"
#include "base/id_map.h"
#include "base/interner.h"
#include "runtime/hotspot/jvm.h"
#include "runtime/hotspot/jvm_epoch.h"
#include "runtime/hotspot/jvm_origin.h"
#include "runtime/hotspot/jvm_virtual.h"

enum {
    MOST_CODE_HEAPS = 8
};

struct code_heap {
    uint64_t start, reserved_end, segment_map;
    unsigned segment_shift;
};

// A stretch of the interpreter that runs before a method's frame is built, or after it is gone.
struct frameless_range {
    uint64_t start, end;
    uint8_t return_register; // REGISTER_NONE while the return address is on the stack
    uint8_t sp_register;     // holds the caller's stack pointer
    enum {
        BEFORE_FRAME,
        BUILDING_FRAME,    // by pushes, so a slot below the stack pointer is yet to come
        FILLING_FRAME,     // in any order, so no slot but the frame record can be trusted
        ONLY_FRAME_RECORD, // the rest is below the stack pointer
        AFTER_FRAME
    } stage;
};

typedef VECTOR(struct frameless_range) frameless_ranges;

// The part of the interpreter for one bytecode or one kind of entry.
struct codelet {
    uint64_t end;
    const struct symbol *label;
    bool resumes_deoptimised;
};

struct jvm {
    struct jvm_layout layout;
    struct remote *live;
    struct remote_cache *pages;
    struct jvm_threads *threads;
    struct jvm_locks *locks; // NULL unless they are wanted, and can be read
    struct jvm_virtual virtual;
    struct jvm_origins origins;
    bool wants_lines;
    bool describes_all_code; // and not only its safepoints
    struct jvm_epoch epoch;
    bool has_read;                       // this walk has read something that was not cached
    VECTOR(struct jvm_blob *) new_blobs; // those that this walk was the first to read

    struct code_heap heaps[MOST_CODE_HEAPS];
    size_t heap_count;
    uint64_t stub_list;              // address of StubCodeDesc::_list, or 0
    uint64_t dispatch_stubs;         // address of VtableStubs::_table, or 0
    uint64_t call_stub_return;       // 0 until the JVM has generated it
    frameless_ranges frameless;      // parts of the interpreter
    VECTOR(struct codelet) codelets; // all of it, in order
    bool interpreter_was_read;

    // Caches, which are dropped together when they have grown too large.
    struct arena arena;
    struct id_map blobs, sites, methods;
    struct id_map blobs_by_stretch; // the method that was last found in each stretch of code
    struct {
        struct arena arena;
        struct id_map symbols;     // by address
        struct id_map class_names; // by constant pool
        uint64_t epoch;            // in which they were read
    } texts;

    struct interner labels; // their texts too
    struct buffer scratch;
};

static inline struct reader jvm_reader(struct jvm *jvm) {
    return (struct reader){.memory = &jvm->pages->remote};
}

// The one lasting copy of a label whose texts are already lasting.
const struct symbol *jvm_label(struct jvm *jvm, const struct symbol *label);

// Moves the walk to `caller` if that can be where a call returns to.
bool jvm_resume(struct jvm *jvm, struct walk *walk, const struct frame *caller);

bool jvm_interpreter_step(struct jvm *jvm, struct walk *walk);

// These add the labels of the walk's frame, and do not move it. The second takes only a compiled
// method at a safepoint, and returns the size of its frame, or 0.
bool jvm_add_interpreted(struct jvm *jvm, struct walk *walk, uint64_t address, bool has_frame);
uint32_t jvm_add_compiled(struct jvm *jvm, struct walk *walk);

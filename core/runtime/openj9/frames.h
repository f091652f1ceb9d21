// Follows a Java stack up from a frame that is known, as the VM's own walker would.
#pragma once

#include "runtime/openj9/body.h"
#include "unwind/walk.h"

// A compiled frame needs only its pc and `sp`. A pc below J9_SPECIAL_PCS is the type of a frame
// that the VM has made for itself, and `method` is then the number of bytes that are pushed on it.
struct j9_frame {
    bool is_compiled;
    uint64_t pc, sp, method;
    uint64_t arguments; // the address of the first
};

enum {
    J9_RESOLVE_FRAME = 5,
    J9_JNI_CALL_FRAME = 6,
    J9_SPECIAL_PCS = 9,
};

// The state of a walk up one Java stack. Each guess at the newest frame works on its own copy.
struct j9_walk {
    struct j9_vm *vm;
    struct walk *walk;
    uint64_t thread; // 0 if it is not known
    bool is_exact;   // `thread` is read from the sample's snapshot, not from live memory

    uint64_t entry;       // the newest J9VMEntryLocalStorage that the walk has not passed
    uint64_t saved_state; // the saved state of the interpreter that called compiled code, or 0
    bool has_left_interpreter;

    const struct j9_method *callee; // of the next frame, where that is known
    bool is_guess;                  // then the next caller's bytecode must call `callee`
    size_t first_doubted;           // 1 + index of the callee's first frame, if that may be stale
    bool is_far_fetched;            // the guess counts only if it reaches the stack's end
    bool is_call_unmapped; // the VM may have no stack map for the next compiled frame's call
    unsigned steps;
};

extern const struct symbol J9_UNKNOWN_INTERPRETED;

bool j9_read_slot(struct j9_walk *java, uint64_t address, uint64_t *word);

// A field of the thread or of an entry; 0 if it cannot be read.
uint64_t j9_read_state(const struct j9_walk *java, uint64_t address);

bool j9_is_in_code_cache(struct j9_vm *vm, const struct walk *walk, uint64_t pc);

// Whether C has called Java here: to start the thread, to load a class, or from a native method.
bool j9_is_call_in(const struct j9_vm *vm, const struct j9_frame *frame);

// These two add the frame of a method that was interrupted.
void j9_add_running_body(struct j9_walk *java, struct j9_body *body);
void j9_add_interpreted(struct j9_walk *java, struct j9_method *method, int64_t bci);

// The frame that an interpreted method returns to.
bool j9_leave_interpreted(struct j9_walk *java, const struct j9_method *method, uint64_t arguments,
                          struct j9_frame *caller);

// The same for a frame whose method is not known: it looks for the link to the caller, from
// `address` on in steps of `stride` bytes. Returns the frame's base, or 0.
uint64_t j9_find_link(struct j9_walk *java, uint64_t address, int64_t stride,
                      struct j9_frame *caller);

// Reads an interpreter's frame from the four words of saved state at `address`.
bool j9_read_saved_state(const struct j9_walk *java, uint64_t address, struct j9_frame *frame);

// Adds `frame` and all its callers. Returns whether that reached the stack's end.
bool j9_follow(struct j9_walk *java, struct j9_frame frame);

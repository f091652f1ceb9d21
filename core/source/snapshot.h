// What the BPF copier and the rest of jitprof agree on. It is compiled for both.
#pragma once

#include <linux/types.h>

// A plan says what to copy of a process's memory at the instant of a sample, besides the stack. It
// is a short list of steps that work on a few values, which start as zeros. The copier only follows
// it; what the bytes mean is for the runtime that made the plan. A forked process that has
// no plan yet goes by its parent's, as it has the same addresses.
enum snapshot_action {
    SNAPSHOT_END,
    SNAPSHOT_CONSTANT,       // value = number
    SNAPSHOT_REGISTER,       // value = the user register at byte `number` of the kernel's pt_regs
    SNAPSHOT_THREAD_POINTER, // value = the thread's
    SNAPSHOT_THREAD_WORD,    // value = what the runtime has published for the thread, or 0
    SNAPSHOT_LOAD,           // value = `size` bytes at other + number, or 0 if they cannot be read
    SNAPSHOT_SCALE,          // value = (other << size) + number; 0 stays 0
    SNAPSHOT_ADD,            // value += other
    SNAPSHOT_AND,            // value = other & number
    SNAPSHOT_UNTAG,          // value = the bits of other above its lowest set bit within `number`
    SNAPSHOT_COPY,           // copies `size` bytes from value + number
    SNAPSHOT_COPY_RANGE,     // copies from value up to other, but at most `number` bytes
    SNAPSHOT_STACK_END,      // the stack ends at value; this must come before any step that copies
    SNAPSHOT_JUMP,           // goes on at step `number`
    SNAPSHOT_JUMP_IF_ZERO,   // does so if value is 0
    SNAPSHOT_JUMP_IF_OTHER,  // if value is not other
    SNAPSHOT_JUMP_IF_BELOW,  // if value is less than other
};

enum {
    SNAPSHOT_VALUES = 8,
    SNAPSHOT_STEPS = 192,  // a runtime takes at most 64, and one process may hold several
    SNAPSHOT_ROUNDS = 112, // one sample takes at most the square of this many steps and pages
};

struct snapshot_step {
    __u8 action;
    __u8 value, other; // which of the values
    __u32 size;
    __u64 number;
};

struct snapshot_plan {
    struct snapshot_step steps[SNAPSHOT_STEPS];
};

// The copier's settings for one thread.
struct copier_thread {
    __u64 word;
    __u64 stack_limit; // bytes; 0 leaves it to the copier
};

struct copier_settings {
    __u64 deepest_stack; // bytes
    __u64 probe_pc;      // for the copier at a probe: where pt_regs has the program counter
    __u64 at_switches;   // an event with a period of 1 samples threads as they leave the CPU
    __u64 only_waits;    // drops the sample of one that could run on
};

enum {
    COPIER_PAGE = 4096,
    COPIER_USUAL_STACK = 64 << 10, // for a stack whose top is not known
    COPIER_OUTPUT_SIZE = 24 << 10, // an output is sent once it has this many bytes
};

// The copier sends a sample's memory in one or more outputs, just before the kernel's own record of
// the sample. Each has this header, and then pieces: a `copier_piece`, and its bytes padded to 8.
struct copier_output {
    __u64 thread; // the process and thread ids of the initial pid namespace
    __u64 stack_start;
    __u64 stack_end; // as far as it was meant to be copied
    __u32 is_first : 1, is_cut : 1;
    __u32 is_blocked : 1, is_uninterruptible : 1, is_for_io : 1;
    __u32 size;
    __s32 call;      // the system call of a thread that blocks, or -1
    __u32 file_mode; // of the descriptor that is its first argument, or the only one it polls
};

struct copier_piece {
    __u64 address;
    __u32 size, is_stack;
};

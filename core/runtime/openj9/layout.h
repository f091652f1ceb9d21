// Where the walker finds things in OpenJ9's structures. The VM describes them itself, in the DDR
// blob (j9ddr.dat) that it holds in memory for the readers of its core dumps.
#pragma once

#include "base/error.h"
#include "unwind/remote.h"

// Offsets in bytes. Those that are optional are 0 where the VM lacks them.
struct j9_layout {
    struct {
        uint32_t main_thread, ras, jit, omr, management, exclusive_state;
        uint32_t call_in_pc, placeholder_pc, interpreter_glue;
    } vm;
    struct {
        uint32_t jit_return, float_temp, stack, os_thread, omr, next, previous, entry, j2i_frame;
    } thread;
    struct {
        uint32_t code_tables, return_table;
    } jit;
    struct {
        uint32_t root, start, end, buckets;
    } code_table;
    struct {
        uint32_t optional_flags, optional_info, static_splits, special_splits;
    } rom_class;
    uint32_t machine_sp; // in an entry
    uint32_t tid, pthread, thread_name, last_pause, unloaded_classes, hotness;
    uint32_t j2i_frame_size;
};

// These have been the same in every release. The blob must agree.
enum {
    J9_THREAD_VM = 8,
    J9_THREAD_ARGUMENTS = 16,
    J9_THREAD_SP = 32,
    J9_THREAD_PC = 40,
    J9_THREAD_METHOD = 48,
    J9_STACK_END = 0,
    J9_ENTRY_OLDER = 0,
    J9_ENTRY_CALLER = 16,
    J9_METHOD_BYTECODES = 0,
    J9_METHOD_POOL = 8,
    J9_POOL_CLASS = 0,
    J9_POOL_ROM = 8,
    J9_CLASS_ROM = 8,
    J9_ROM_CLASS_NAME = 8,
    J9_BODY_METHOD = 32,
    J9_BODY_FRAME_SLOTS = 72,
    J9_BODY_FLAGS = 96,
    J9_BODY_ATLAS = 112,
    J9_BODY_INLINED = 120,
    J9_ATLAS_MAP_COUNT = 16,
};

// Fails with "unsupported", naming the first thing that is missing or has moved.
MUST_CHECK struct error *j9_layout_parse(const void *blob, size_t size, struct j9_layout *layout);

// Finds the process's J9JavaVM and its layout, and checks one against the other. Fails with
// "starting" while the VM is not yet set up.
MUST_CHECK struct error *j9_layout_find(struct remote *memory, uint32_t pid, uint64_t *vm,
                                        struct j9_layout *layout);

// Which CPython an ELF file holds, and where that keeps its threads, frames and code.
#pragma once

#include "elf/elf_image.h"

// A field that a version does not have is 0. For 3.11, `owner` is the flag `is_entry`.
struct py_offsets {
    uint16_t first_interpreter;                        // in the runtime
    uint16_t next_interpreter, first_thread, modules;  // in an interpreter
    uint16_t collector, is_collecting;                 // the second counts from the first
    uint16_t next_thread, thread_id, newest_frame;     // in a thread's state
    uint16_t caller, code, position, owner, code_copy; // in a frame
    uint16_t file, name, lines, first_line, bytecode, code_copies; // in a code object
    uint16_t shared_keys;                                          // in a class
};

struct py_layout {
    char version[32];
    unsigned minor;
    bool is_free_threaded;
    uint16_t header; // the size of what every object starts with
    struct py_offsets at;
    uint64_t runtime, end; // the file's own addresses of _PyRuntime, and past its last byte
};

bool py_is_interpreter(const struct elf_image *image);

// For a file that is one. The version is set even if it is not understood.
MUST_CHECK struct error *py_layout_read(const struct elf_image *image, struct py_layout *layout);

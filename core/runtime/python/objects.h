// Reads Python's strings, dictionaries and attributes. An object of another shape reads as absent.
#pragma once

#include "base/buffer.h"
#include "runtime/python/layout.h"
#include "runtime/runtime.h"

// Appends a string in UTF-8. If only its start can be read, or it is very long, it ends in "...".
bool py_string_append(const struct py_layout *layout, struct remote *memory, uint64_t string,
                      struct buffer *text);

// Appends the name that the module `threading` has for a thread other than the main one. `threads`
// starts as 0, and remembers where they are listed.
bool py_thread_name(const struct py_layout *layout, const struct runtime_process *process,
                    uint64_t *threads, uint32_t tid, struct buffer *name);

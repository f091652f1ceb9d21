// Isolates a child process before its exec. These functions do not allocate, and set errno on
// failure.
#pragma once

#include <stdbool.h>

// From now on, this process and its children find `file` at `path`. Nobody else does.
bool isolation_substitute_file(const char *file, const char *path);

// From now on, this process can only compute, read files and write to its standard streams. Any
// other system call ends it with SIGSYS, and a second of CPU time ends it with SIGXCPU.
bool isolation_forbid_effects(void);

// For the code between fork and exec. jitprof has other threads, so that code must not allocate.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

// fork, with every signal blocked in the child so that none of our handlers runs there.
pid_t fork_with_signals_blocked(void);

// Closes every descriptor but those in `keep` and, if asked, those that would outlive an exec.
bool fork_close_descriptors(const int *keep, size_t count, bool keep_inheritable);

struct descriptor_path {
    char text[32];
};

// "/proc/self/fd/N"
struct descriptor_path descriptor_path(int fd);

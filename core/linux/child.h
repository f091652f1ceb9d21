// Starts commands. A child waits before its exec until it is released, so that sampling can be
// set up first.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct child_request {
    char **arguments, **environment; // each ends with NULL
    const char *directory;           // NULL keeps ours
    int standard[3];                 // -1 keeps ours
    bool background;                 // last in line for CPU and disk, first for the OOM killer
    bool tied;                       // leads a process group, and does not outlive us
    bool uninterrupted;              // deaf to SIGINT
    bool inert;                      // ended by its first system call that would have an effect
    uint64_t memory_limit;           // in bytes; 0 is none
    const char *substitute;          // NULL, or a file that it alone finds at `substituted`
    const char *substituted;
};

// All zeros is no child.
struct child {
    pid_t pid;
    bool paused, reaped, tied;
    int gate;           // a socket, while paused
    int status;         // as from waitpid, once reaped
    double cpu_seconds; // once reaped, with the children that it waited for
};

// Per-thread events need many descriptors. Children get the original limit back.
void child_raise_own_descriptor_limit(void);

MUST_CHECK struct error *child_start(const struct child_request *request, struct child *child);

// Returns once the exec has succeeded or failed.
MUST_CHECK struct error *child_release(struct child *child);

// Whether the child has ended. Does not wait.
bool child_reap(struct child *child);

// Lets go of the child. A paused one ends without running its command; a running one runs on,
// unless it is tied.
void child_abandon(struct child *child);

// Reaps a process that is about to end. If it takes long, that is left to a later call.
void child_reap_soon(pid_t pid);

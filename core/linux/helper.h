// A short-lived process that joins namespaces or becomes another user, does one thing, and passes
// back a descriptor. jitprof itself never changes its namespaces or identity.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "linux/user.h"

enum {
    HELPER_MAX_NAMESPACES = 4,
};

enum helper_operation {
    HELPER_CREATE,  // a new file called `path` in the directory `at`, with `mode`
    HELPER_CONNECT, // to the Unix socket of which `at` is an O_PATH descriptor
    HELPER_SOCKET,  // an unconnected stream socket of `family`
    HELPER_READ,    // a copy in memory of the regular file `path`, of at most `limit` bytes
};

struct helper_request {
    enum helper_operation operation;
    int at; // -1 if unused
    const char *path;
    mode_t mode;
    int family;
    size_t limit;

    int namespaces[HELPER_MAX_NAMESPACES];
    size_t namespace_count;

    bool as_user;
    struct user user;
};

// `*channel` becomes readable when the helper has answered or died.
MUST_CHECK struct error *helper_start(const struct helper_request *request, pid_t *pid,
                                      int *channel);

// Takes the answer without waiting. `what` begins an error's message: "cannot create /tmp/x".
MUST_CHECK struct error *helper_receive(int channel, const char *what, int *fd);

// Ends the helper, wherever it has got to.
void helper_stop(pid_t pid);

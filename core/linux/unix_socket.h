// Unix stream sockets that do not block.
#pragma once

#include "base/error.h"

MUST_CHECK struct error *unix_socket_connect(const char *path, int *fd);
MUST_CHECK struct error *unix_socket_listen(const char *path, int *fd);

// Connects `fd` to the socket of which `located` is an O_PATH descriptor, which lifts the limit of
// 107 bytes on its path. Returns as connect does, and is safe to call after fork.
int unix_socket_connect_through(int fd, int located);

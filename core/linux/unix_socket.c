#include "linux/unix_socket.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/memory.h"
#include "linux/fork.h"

enum {
    STREAM_SOCKET = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC
};

int unix_socket_connect_through(int fd, int located) {
    struct descriptor_path path = descriptor_path(located);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, path.text, sizeof path.text);
    return connect(fd, (struct sockaddr *)&address, sizeof address);
}

struct error *unix_socket_connect(const char *path, int *fd) {
    SCOPED_FD int located = open(path, O_PATH | O_CLOEXEC);
    if (located < 0)
        return error_errno("cannot connect to %s", path);
    SCOPED_FD int made = socket(AF_UNIX, STREAM_SOCKET, 0);
    if (made < 0 || unix_socket_connect_through(made, located) < 0)
        return error_errno("cannot connect to %s", path);
    *fd = take_fd(&made);
    return NULL;
}

struct error *unix_socket_listen(const char *path, int *fd) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path[0] || strlen(path) >= sizeof address.sun_path)
        return error_new("limit", "cannot listen at '%s': the path must be 1 to %zu bytes long",
                         path, sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path) + 1);
    SCOPED_FD int made = socket(AF_UNIX, STREAM_SOCKET, 0);
    if (made < 0 || bind(made, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(made, SOMAXCONN) < 0)
        return error_errno("cannot listen at %s", path);
    *fd = take_fd(&made);
    return NULL;
}

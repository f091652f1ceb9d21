// Pipes and sockets. Nothing here blocks: false means "wait for the loop and try again".
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "bind/bind.h"
#include "bind/file.h"
#include "linux/dns.h"
#include "linux/spool.h"
#include "linux/unix_socket.h"

static int not_yet(lua_State *L) {
    lua_pushboolean(L, false);
    return 1;
}

static int stream_read(lua_State *L) {
    struct file *file = file_check(L, 1);
    char chunk[64 << 10];
    ssize_t got = TEMP_FAILURE_RETRY(read(file->fd, chunk, sizeof chunk));
    if (got < 0 && errno == EAGAIN)
        return not_yet(L);
    if (got < 0)
        bind_try(L, error_errno("cannot read from %s", file->name));
    if (got > 0)
        lua_pushlstring(L, chunk, (size_t)got);
    else
        lua_pushnil(L);
    return 1;
}

static int stream_write(lua_State *L) {
    struct file *file = file_check(L, 1);
    size_t size;
    const char *bytes = luaL_checklstring(L, 2, &size);
    size_t skip = (size_t)bind_check_range(L, 3, 0, (lua_Integer)size);
    ssize_t written = TEMP_FAILURE_RETRY(write(file->fd, bytes + skip, size - skip));
    if (written < 0 && errno == EAGAIN)
        return not_yet(L);
    if (written < 0)
        bind_try(L, error_errno("cannot write to %s", file->name));
    lua_pushinteger(L, written);
    return 1;
}

static int stream_pipe(lua_State *L) {
    const char *name = bind_check_text(L, 1);
    int ours = lua_toboolean(L, 2);
    int *ends[] = {bind_new_file(L, name), NULL};
    ends[1] = bind_new_file(L, name);
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) < 0)
        bind_try(L, error_errno("cannot make a pipe"));
    *ends[0] = fds[ours];
    *ends[1] = fds[!ours];
    fcntl(fds[ours], F_SETFL, O_NONBLOCK);
    return 2;
}

static int stream_connect(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    struct error *error = unix_socket_connect(path, bind_new_file(L, path));
    return error ? bind_failure(L, error) : 1;
}

// Call it again until it is done: connect() itself says how an earlier call is going.
static int stream_connect_tcp(lua_State *L) {
    struct file *socket = file_check(L, 1);
    const char *host = bind_check_text(L, 2);
    uint16_t port = htons((uint16_t)bind_check_range(L, 3, 1, UINT16_MAX));
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = port};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = port};
    int result = -1;
    if (inet_pton(AF_INET, host, &v4.sin_addr) == 1)
        result = connect(socket->fd, (struct sockaddr *)&v4, sizeof v4);
    else if (inet_pton(AF_INET6, host, &v6.sin6_addr) == 1)
        result = connect(socket->fd, (struct sockaddr *)&v6, sizeof v6);
    else
        return bind_failure(
            L, error_new("bad-address",
                         "%s is not an IP address or localhost; names are not looked up", host));
    if (result < 0 && (errno == EINPROGRESS || errno == EALREADY))
        return not_yet(L);
    if (result < 0 && errno != EISCONN)
        return bind_failure(L, error_errno("cannot connect to %s", socket->name));
    lua_pushboolean(L, true);
    return 1;
}

static int stream_listen(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    bind_try(L, unix_socket_listen(path, bind_new_file(L, path)));
    return 1;
}

static int stream_accept(lua_State *L) {
    struct file *listener = file_check(L, 1);
    int *fd = bind_new_file(L, "a client");
    *fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (*fd < 0 && (errno == EAGAIN || errno == ECONNABORTED))
        return not_yet(L);
    if (*fd < 0)
        bind_try(L, error_errno("cannot accept a connection at %s", listener->name));
    return 1;
}

static int stream_peer(lua_State *L) {
    struct file *file = file_check(L, 1);
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    if (getsockopt(file->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        bind_try(L, error_errno("cannot tell who is behind %s", file->name));
    lua_createtable(L, 0, 3);
    bind_set_integer(L, "pid", peer.pid);
    bind_set_integer(L, "uid", peer.uid);
    bind_set_integer(L, "gid", peer.gid);
    return 1;
}

static int stream_spool(lua_State *L) {
    struct file *source = file_check(L, 1);
    int *spooled = bind_new_file(L, source->name);
    bind_try(L, spool_start(source->fd, spooled, &file_check(L, -1)->feeder));
    return 1;
}

static int stream_look_up(lua_State *L) {
    const char *name = bind_check_text(L, 1);
    bind_try(L, dns_start_lookup(name, bind_check_fd(L, 2)));
    bind_take_fd(L, 2);
    return 0;
}

const luaL_Reg bind_stream_module[] = {
    {"look_up", stream_look_up},
    {"accept", stream_accept},
    {"connect_tcp", stream_connect_tcp},
    {"connect", stream_connect},
    {"listen", stream_listen},
    {"peer", stream_peer},
    {"pipe", stream_pipe},
    {"read", stream_read},
    {"spool", stream_spool},
    {"write", stream_write},
    {0},
};

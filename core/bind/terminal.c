#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <termios.h>
#include <unistd.h>

#include "bind/bind.h"

struct secret_mode {
    bool is_set;
    int fd;
    struct termios before;
};

static void release_secret_mode(void *state) {
    struct secret_mode *mode = state;
    if (mode->is_set) {
        // Half a password must not be left for the shell to read.
        tcsetattr(mode->fd, TCSAFLUSH, &mode->before);
        close(mode->fd);
    }
}

static const struct bind_class secret_mode_class = {
    .name = "SecretMode",
    .size = sizeof(struct secret_mode),
    .release = release_secret_mode,
};

static int terminal_secret_mode(lua_State *L) {
    int terminal = bind_check_fd(L, 1);
    struct secret_mode *mode = bind_new_handle(L, &secret_mode_class);
    if (tcgetattr(terminal, &mode->before) < 0)
        bind_try(L, error_errno("cannot use the terminal"));
    mode->fd = fcntl(terminal, F_DUPFD_CLOEXEC, 0);
    mode->is_set = mode->fd >= 0;
    struct termios secret = mode->before;
    secret.c_lflag = (secret.c_lflag & ~(tcflag_t)ECHO) | ICANON;
    secret.c_iflag |= ICRNL;
    secret.c_cc[VSUSP] = secret.c_cc[VQUIT] = _POSIX_VDISABLE; // the shell would inherit this mode
    if (!mode->is_set || tcsetattr(mode->fd, TCSAFLUSH, &secret) < 0)
        bind_try(L, error_errno("cannot use the terminal"));
    return 1;
}

// The event loop would make stdin itself non-blocking, for everyone who shares it.
static int terminal_doorbell(lua_State *L) {
    int *fd = bind_new_file(L, "stdin");
    struct epoll_event readable = {.events = EPOLLIN};
    *fd = epoll_create1(EPOLL_CLOEXEC);
    if (*fd < 0 || epoll_ctl(*fd, EPOLL_CTL_ADD, STDIN_FILENO, &readable) < 0) {
        if (errno == EPERM) // a regular file is always ready
            return 0;
        bind_try(L, error_errno("cannot wait for stdin"));
    }
    return 1;
}

static int terminal_read(lua_State *L) {
    char bytes[4096];
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, 0) <= 0) {
        lua_pushliteral(L, "");
        return 1;
    }
    ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
    if (count == 0 || (count < 0 && errno == EIO)) // EIO: the terminal was closed
        return 0;
    if (count < 0 && errno != EAGAIN && errno != EINTR)
        bind_try(L, error_errno("cannot read stdin"));
    lua_pushlstring(L, bytes, count < 0 ? 0 : (size_t)count);
    return 1;
}

const luaL_Reg bind_terminal_module[] = {
    {"doorbell", terminal_doorbell},
    {"read", terminal_read},
    {"secret_mode", terminal_secret_mode},
    {0},
};

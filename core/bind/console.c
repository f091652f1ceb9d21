#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/thread.h"
#include "bind/bind.h"

// Opening /dev/stdout instead would fail on a socket, and lose the position in a file.
static int duplicate(lua_State *L) {
    int standard = (int)bind_check_range(L, 1, STDIN_FILENO, STDERR_FILENO);
    static const char *const names[] = {"stdin", "stdout", "stderr"};
    if ((fcntl(standard, F_GETFL) & O_ACCMODE) == (standard == STDIN_FILENO ? O_WRONLY : O_RDONLY))
        bind_try(L, error_new("EBADF", "%s is closed", names[standard]));
    int *fd = bind_new_file(L, names[standard]);
    *fd = fcntl(standard, F_DUPFD_CLOEXEC, 0);
    if (*fd < 0)
        bind_try(L, error_errno("cannot use %s", names[standard]));
    return 1;
}

// The seconds of silence that are allowed (0 for any number), and that have passed.
static atomic_int silence_limit, silence;

// A thread, because sealing a long capture keeps Lua busy for longer than a connection may idle.
static void *break_silences(void *unused) {
    const char *line = isatty(STDERR_FILENO) ? "\r\033[Kstill working\n" : "still working\n";
    for (;;) {
        sleep(1);
        int limit = silence_limit;
        if (limit == 0 || ++silence < limit)
            continue;
        silence = 0;
        if (write(STDERR_FILENO, line, strlen(line)) < 0)
            return unused;
    }
}

static int limit_silence(lua_State *L) {
    static bool started;
    silence = 0;
    silence_limit = (int)bind_check_range(L, 1, 0, 3600);
    if (started || silence_limit == 0)
        return 0;
    pthread_t thread;
    started = thread_start(&thread, break_silences, NULL);
    if (started)
        pthread_detach(thread);
    return 0;
}

static int real_stdout = STDOUT_FILENO;

// Returns the real stdout. What is printed afterwards, also by children, goes to stderr.
static int take_stdout(lua_State *L) {
    int *fd = bind_new_file(L, "stdout");
    if (real_stdout == STDOUT_FILENO)
        real_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    *fd = fcntl(real_stdout, F_DUPFD_CLOEXEC, 0);
    if (*fd < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        bind_try(L, error_errno("cannot use stdout"));
    return 1;
}

static int has_no_reader(lua_State *L) {
    struct pollfd standard = {.fd = (int)bind_check_range(L, 1, STDOUT_FILENO, STDERR_FILENO)};
    if (standard.fd == STDOUT_FILENO)
        standard.fd = real_stdout;
    lua_pushboolean(L, poll(&standard, 1, 0) > 0 && (standard.revents & (POLLERR | POLLHUP)));
    return 1;
}

// The event loop would make stdout non-blocking, for everyone who shares it.
static int stdout_has_room(lua_State *L) {
    struct pollfd standard = {.fd = real_stdout, .events = POLLOUT};
    lua_pushboolean(L, poll(&standard, 1, 50) > 0);
    return 1;
}

const luaL_Reg bind_console_module[] = {{"duplicate", duplicate},
                                        {"take_stdout", take_stdout},
                                        {"stdout_has_room", stdout_has_room},
                                        {"has_no_reader", has_no_reader},
                                        {"limit_silence", limit_silence},
                                        {0}};

// No Lua runs inside a libuv callback. A watcher that fires only queues its number, and run()
// hands the queue to the scheduler.
#include "bind/loop.h"

#include <fcntl.h>
#include <math.h>
#include <sys/queue.h>

#include <uv.h>

#include "base/memory.h"
#include "base/vector.h"
#include "bind/bind.h"
#include "bind/preempt.h"

// Outlives its Lua handle, until libuv has let go of it.
struct watcher {
    union uv_any_handle uv;
    lua_Integer number;
    int watched_fd;
    int own_fd; // a duplicate, since libuv allows one watcher for each descriptor
    LIST_ENTRY(watcher) link;
};

static uv_loop_t loop;
static LIST_HEAD(, watcher) watchers;
static VECTOR(lua_Integer) fired;

const char *loop_start(void) {
    int status = uv_loop_init(&loop);
    return status ? uv_strerror(status) : NULL;
}

void loop_finish(void) {
    do
        uv_run(&loop, UV_RUN_NOWAIT);
    while (loop.closing_handles);
    uv_loop_close(&loop);
    vector_free(&fired);
}

static void fire(struct watcher *watcher) {
    vector_push(&fired, watcher->number);
}

static void stop_polling(struct watcher *watcher) {
    if (watcher->own_fd >= 0)
        uv_poll_stop(&watcher->uv.poll);
    release_fd(&watcher->own_fd);
    watcher->watched_fd = -1;
}

void loop_forget_descriptor(int fd) {
    for (struct watcher *watcher = LIST_FIRST(&watchers); watcher;
         watcher = LIST_NEXT(watcher, link)) {
        if (watcher->watched_fd == fd) {
            stop_polling(watcher);
            fire(watcher);
        }
    }
}

static void on_timer(uv_timer_t *timer) {
    fire(timer->data);
    uv_stop(&loop); // or this turn of the loop would go on to block
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events; // the read or write that follows finds out
    uv_poll_stop(poll);
    fire(poll->data);
}

static void on_signal(uv_signal_t *signal, int number) {
    (void)number;
    fire(signal->data);
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

static void release_watcher(void *state) {
    struct watcher *watcher = *(struct watcher **)state;
    if (!watcher)
        return;
    LIST_REMOVE(watcher, link);
    if (watcher->uv.handle.loop)
        uv_close(&watcher->uv.handle, on_closed);
    release_fd(&watcher->own_fd);
    if (!watcher->uv.handle.loop)
        free(watcher);
}

static const struct bind_class watcher_class = {
    .name = "Watcher",
    .size = sizeof(struct watcher *),
    .release = release_watcher,
};

// Its number is the first argument.
static struct watcher *push_watcher(lua_State *L) {
    lua_Integer number = luaL_checkinteger(L, 1);
    struct watcher **slot = bind_new_handle(L, &watcher_class);
    struct watcher *watcher = *slot = xcalloc(1, sizeof *watcher);
    watcher->uv.handle.data = watcher;
    watcher->number = number;
    watcher->watched_fd = watcher->own_fd = -1;
    LIST_INSERT_HEAD(&watchers, watcher, link);
    return watcher;
}

static int return_watcher(lua_State *L, int status, const char *what) {
    if (status < 0) {
        bind_close_handle(L, -1, &watcher_class);
        errno = -status;
        bind_try(L, error_errno("cannot wait for %s", what));
    }
    return 1;
}

static int loop_timer(lua_State *L) {
    static const double longest = 1e9;
    double seconds = luaL_checknumber(L, 2);
    luaL_argcheck(L, !isnan(seconds), 2, "must be a number of seconds");
    // libuv's clock is rounded down to a millisecond; one more keeps the timer from being early.
    uint64_t milliseconds = seconds > 0 ? (uint64_t)ceil(fmin(seconds, longest) * 1000) + 1 : 0;
    struct watcher *watcher = push_watcher(L);
    uv_update_time(&loop);
    uv_timer_init(&loop, &watcher->uv.timer);
    return return_watcher(L, uv_timer_start(&watcher->uv.timer, on_timer, milliseconds, 0), "time");
}

static int start_polling(struct watcher *watcher, int fd, int events) {
    SCOPED_FD int own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (own_fd < 0)
        return -errno;
    int status = uv_poll_init(&loop, &watcher->uv.poll, own_fd);
    if (status == UV_EPERM) { // a regular file is always ready
        fire(watcher);
        return 0;
    }
    if (status < 0)
        return status;
    watcher->watched_fd = fd;
    watcher->own_fd = take_fd(&own_fd);
    return uv_poll_start(&watcher->uv.poll, events, on_poll);
}

static int loop_poll(lua_State *L) {
    static const char *const directions[] = {"read", "write", NULL};
    int fd = bind_check_fd(L, 2);
    int events = luaL_checkoption(L, 3, NULL, directions) == 0 ? UV_READABLE : UV_WRITABLE;
    // libuv aborts when epoll refuses a descriptor that is only a path.
    luaL_argcheck(L, !(fcntl(fd, F_GETFL) & O_PATH), 2, "is not open for reading or writing");
    return return_watcher(L, start_polling(push_watcher(L), fd, events), "a descriptor");
}

static int loop_signal(lua_State *L) {
    int number = bind_check_signal(L, 2);
    struct watcher *watcher = push_watcher(L);
    struct sigaction current = {0};
    sigaction(number, NULL, &current);
    if (number == SIGHUP && current.sa_handler == SIG_IGN) // nohup asked for this
        return 1;
    int status = uv_signal_init(&loop, &watcher->uv.signal);
    if (status == 0)
        status = uv_signal_start(&watcher->uv.signal, on_signal, number);
    if (status == 0)
        preempt_on_signal(number);
    return return_watcher(L, status, "that signal");
}

static int loop_run(lua_State *L) {
    bool block = lua_toboolean(L, 1);
    lua_newtable(L);
    bool alive = uv_run(&loop, block && !fired.count ? UV_RUN_ONCE : UV_RUN_NOWAIT);
    for (size_t i = 0; i < fired.count; i++) {
        lua_pushinteger(L, fired.items[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    fired.count = 0;
    lua_pushboolean(L, alive);
    return 2;
}

static int loop_count(lua_State *L) {
    lua_Integer count = 0;
    for (struct watcher *watcher = LIST_FIRST(&watchers); watcher;
         watcher = LIST_NEXT(watcher, link))
        count++;
    lua_pushinteger(L, count);
    return 1;
}

const luaL_Reg bind_loop_module[] = {
    {"count", loop_count},   {"poll", loop_poll},   {"run", loop_run},
    {"signal", loop_signal}, {"timer", loop_timer}, {0},
};

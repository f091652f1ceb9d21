#include "linux/process.h"

#include "bind/bind.h"

static int open_pidfd(lua_State *L) {
    pid_t pid = bind_check_pid(L, 1);
    int *fd = bind_new_file(L, "a process");
    *fd = process_open_pidfd(pid);
    return *fd < 0 ? bind_failure(L, error_errno("cannot watch process %d", pid)) : 1;
}

static int send_signal(lua_State *L) {
    pid_t pid = bind_check_pid(L, 1);
    uint64_t start_time = (uint64_t)bind_check_range(L, 2, 0, INT64_MAX);
    return bind_outcome(L, process_send_signal(pid, start_time, bind_check_signal(L, 3)));
}

static int signal_number(lua_State *L) {
    lua_pushinteger(L, bind_check_signal(L, 1));
    return 1;
}

const luaL_Reg bind_process_module[] = {
    {"open_pidfd", open_pidfd},
    {"send_signal", send_signal},
    {"signal_number", signal_number},
    {0},
};

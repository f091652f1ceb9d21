#include "bind/bind.h"
#include "runtime/openj9/headers.h"
#include "runtime/openj9/layout.h"

static int probe(lua_State *L) {
    pid_t pid = bind_check_pid(L, 1);
    struct remote_process process;
    struct j9_layout layout;
    uint64_t vm;
    struct error *error = remote_process_open(&process, pid);
    if (!error)
        error = j9_layout_find(&process.remote, (uint32_t)pid, &vm, &layout);
    remote_process_close(&process);
    if (error)
        return bind_failure(L, error);
    lua_pushboolean(L, true);
    return 1;
}

static int compare_names(lua_State *L) {
    pid_t pid = bind_check_pid(L, 1);
    int map_fd = bind_check_fd(L, 2);
    struct remote_process process;
    struct openj9_agreement agreement = {0};
    struct error *error = remote_process_open(&process, pid);
    if (!error)
        error = openj9_compare_names(&process.remote, map_fd, &agreement);
    remote_process_close(&process);
    if (error)
        return bind_failure(L, error);
    lua_newtable(L);
    bind_set_integer(L, "bodies", (lua_Integer)agreement.bodies);
    bind_set_integer(L, "same", (lua_Integer)agreement.same);
    bind_set_integer(L, "different", (lua_Integer)agreement.different);
    return 1;
}

static int open_module(lua_State *L) {
    static const luaL_Reg functions[] = {{"compare_names", compare_names}, {"probe", probe}, {0}};
    luaL_newlib(L, functions);
    return 1;
}

const luaL_Reg openj9_modules[] = {{"jitprof.native.openj9", open_module}, {0}};

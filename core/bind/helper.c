#include "linux/helper.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "bind/bind.h"

static void release_helper(void *state) {
    helper_stop(*(pid_t *)state);
}

static const struct bind_class helper_class = {
    .name = "Helper",
    .size = sizeof(pid_t),
    .release = release_helper,
};

static void read_user(lua_State *L, struct helper_request *request) {
    request->as_user = bind_push_field(L, 2, "user", LUA_TTABLE);
    if (!request->as_user)
        return;
    lua_Integer uid = bind_field_integer(L, -1, "uid", 0, LARGEST_USER_ID, -1);
    lua_Integer gid = bind_field_integer(L, -1, "gid", 0, LARGEST_USER_ID, -1);
    luaL_argcheck(L, uid >= 0 && gid >= 0, 2, "user needs a uid and a gid");
    request->user.uid = (uid_t)uid;
    request->user.gid = (gid_t)gid;
    if (bind_push_field(L, -1, "groups", LUA_TTABLE))
        bind_check_groups(L, -1, &request->user);
}

static void read_namespaces(lua_State *L, struct helper_request *request) {
    if (!bind_push_field(L, 2, "namespaces", LUA_TTABLE))
        return;
    while (lua_rawgeti(L, -1, (lua_Integer)request->namespace_count + 1) != LUA_TNIL) {
        luaL_argcheck(L, request->namespace_count < HELPER_MAX_NAMESPACES, 2,
                      "too many namespaces");
        request->namespaces[request->namespace_count++] = bind_check_fd(L, -1);
        lua_pop(L, 1);
    }
}

static int read_family(lua_State *L) {
    static const char *const names[] = {"unix", "inet", "inet6", NULL};
    static const int families[] = {AF_UNIX, AF_INET, AF_INET6};
    bind_push_field(L, 2, "family", LUA_TSTRING);
    return families[luaL_checkoption(L, -1, "unix", names)];
}

static int start(lua_State *L) {
    static const char *const operations[] = {"create", "connect", "socket", "read", NULL};
    struct helper_request request = {.operation = luaL_checkoption(L, 1, NULL, operations)};
    request.at = bind_push_field(L, 2, "at", LUA_TUSERDATA) ? bind_check_fd(L, -1) : -1;
    request.path = bind_field_text(L, 2, "path", "");
    request.mode = (mode_t)bind_field_integer(L, 2, "mode", 0, ACCESSPERMS, S_IRUSR | S_IWUSR);
    request.limit = (size_t)bind_field_integer(L, 2, "limit", 0, 1 << 30, 16 << 20);
    request.family = read_family(L);
    read_user(L, &request);
    read_namespaces(L, &request);
    luaL_argcheck(L, request.operation != HELPER_CREATE || !strchr(request.path, '/'), 2,
                  "path must be a bare name");
    pid_t *pid = bind_new_handle(L, &helper_class);
    bind_try(L, helper_start(&request, pid, bind_new_file(L, "a helper process")));
    return 2;
}

static int receive(lua_State *L) {
    int channel = bind_check_fd(L, 1);
    const char *what = bind_check_text(L, 2);
    struct error *error = helper_receive(channel, what, bind_new_file(L, bind_check_text(L, 3)));
    return error ? bind_failure(L, error) : 1;
}

const luaL_Reg bind_helper_module[] = {
    {"receive", receive},
    {"start", start},
    {0},
};

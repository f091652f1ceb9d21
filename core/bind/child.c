#include <signal.h>
#include <sys/wait.h>

#include "bind/bind.h"
#include "linux/child.h"

static struct child *check_child(lua_State *L);

static int method_pid(lua_State *L) {
    lua_pushinteger(L, check_child(L)->pid);
    return 1;
}

static int method_cpu_seconds(lua_State *L) {
    lua_pushnumber(L, check_child(L)->cpu_seconds);
    return 1;
}

static int method_release(lua_State *L) {
    return bind_outcome(L, child_release(check_child(L)));
}

static int method_reap(lua_State *L) {
    struct child *child = check_child(L);
    if (!child_reap(child)) {
        lua_pushnil(L);
        return 1;
    }
    lua_newtable(L);
    if (WIFEXITED(child->status)) {
        bind_set_integer(L, "code", WEXITSTATUS(child->status));
        return 1;
    }
    const char *name = sigabbrev_np(WTERMSIG(child->status));
    if (name)
        lua_pushstring(L, name);
    else
        lua_pushfstring(L, "%d", WTERMSIG(child->status));
    lua_setfield(L, -2, "signal");
    return 1;
}

// Until the child is reaped, its pid cannot go to another process.
static int method_signal(lua_State *L) {
    struct child *child = check_child(L);
    int number = bind_check_signal(L, 2);
    if (child->pid > 0 && !child->reaped && kill(child->pid, number) < 0)
        bind_try(L, error_errno("cannot signal process %d", child->pid));
    return 0;
}

static void release_child(void *state) {
    child_abandon(state);
}

static const luaL_Reg child_methods[] = {
    {"pid", method_pid},
    {"reap", method_reap},
    {"release", method_release},
    {"signal", method_signal},
    {"cpu_seconds", method_cpu_seconds},
    {0},
};

static const struct bind_class child_class = {
    .name = "Child",
    .size = sizeof(struct child),
    .methods = child_methods,
    .release = release_child,
};

static struct child *check_child(lua_State *L) {
    return bind_check_handle(L, 1, &child_class);
}

enum {
    MOST_ARGUMENTS = 1 << 20
};

static int start(lua_State *L) {
    lua_settop(L, 7);
    struct child_request request = {.directory = lua_isnil(L, 3) ? NULL : bind_check_text(L, 3)};
    for (int fd = 0; fd < 3; fd++)
        request.standard[fd] = lua_isnil(L, 4 + fd) ? -1 : bind_check_fd(L, 4 + fd);
    if (lua_istable(L, 7)) {
        request.background = bind_field_boolean(L, 7, "background", false);
        request.tied = bind_field_boolean(L, 7, "tied", false);
        request.uninterrupted = bind_field_boolean(L, 7, "uninterrupted", false);
        request.inert = bind_field_boolean(L, 7, "inert", false);
        request.substitute = bind_field_text(L, 7, "substitute", NULL);
        request.substituted = bind_field_text(L, 7, "substituted", "");
        request.memory_limit = (uint64_t)bind_field_integer(L, 7, "memory_limit", 1, INT64_MAX, 0);
    }
    request.arguments = (char **)bind_check_texts(L, 1, MOST_ARGUMENTS);
    request.environment = (char **)bind_check_texts(L, 2, MOST_ARGUMENTS);
    luaL_argcheck(L, request.arguments[0], 1, "must name a command");
    bind_try(L, child_start(&request, bind_new_handle(L, &child_class)));
    return 1;
}

const luaL_Reg bind_child_module[] = {
    {"start", start},
    {0},
};

// Events by name, and plain counters of them.
#include "source/event.h"

#include "bind/bind.h"

static int names(lua_State *L) {
    lua_newtable(L);
    for (unsigned index = 0; event_name(index); index++) {
        lua_pushstring(L, event_name(index));
        lua_rawseti(L, -2, (lua_Integer)index + 1);
    }
    return 1;
}

static int exists(lua_State *L) {
    const char *name = bind_check_text(L, 1);
    struct perf_event_attr attr = {0};
    if (!event_by_name(name, &attr))
        return bind_failure(L, error_errno("cannot find the event %s", name));
    lua_pushboolean(L, true);
    return 1;
}

static int open_counter(lua_State *L) {
    const char *name = bind_check_text(L, 1);
    int tid = bind_check_pid(L, 2);
    struct perf_event_attr attr = {
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .inherit = 1,
    };
    attr.exclude_kernel = attr.exclude_hv = lua_toboolean(L, 3) != 0;
    int *fd = bind_new_file(L, name);
    if (event_by_name(name, &attr))
        *fd = event_open(&attr, tid, -1, 0);
    return *fd < 0 ? bind_failure(L, error_errno("cannot count %s", name)) : 1;
}

const luaL_Reg bind_event_module[] = {
    {"names", names}, {"exists", exists}, {"open_counter", open_counter}, {0}};

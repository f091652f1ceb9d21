#include "bind/symbols.h"
#include "runtime/dotnet/methods.h"
#include "runtime/dotnet/probe.h"

static void release(void *state) {
    dotnet_methods_free(state);
}

static const struct bind_class methods_class;

static int read_trace(lua_State *L) {
    struct dotnet_methods *methods = bind_check_handle(L, 1, &methods_class);
    int fd = bind_check_fd(L, 2);
    struct dotnet_trace trace;
    struct error *error = dotnet_methods_read(methods, fd, &trace);
    if (error)
        bind_push_error(L, error);
    else
        lua_pushnil(L);
    lua_newtable(L);
    bind_set_integer(L, "pid", trace.file.pid);
    bind_set_integer(L, "start", (lua_Integer)trace.file.start);
    bind_set_integer(L, "last_event", (lua_Integer)trace.file.last_event);
    bind_set_integer(L, "lost", (lua_Integer)trace.file.lost);
    bind_set_integer(L, "method_events", (lua_Integer)trace.method_events);
    bind_set_integer(L, "collectibles_held", (lua_Integer)trace.collectibles_held);
    bind_set_integer(L, "collectibles_changed", (lua_Integer)trace.collectibles_changed);
    bind_set_boolean(L, "ended", trace.file.ended);
    bind_set_boolean(L, "has_rundown", trace.has_rundown);
    lua_insert(L, -2);
    return 2;
}

static int add_to(lua_State *L) {
    struct dotnet_methods *methods = bind_check_handle(L, 1, &methods_class);
    struct symbol_table *table = bind_check_symbol_table(L, 2);
    luaL_checktype(L, 3, LUA_TTABLE);
    struct dotnet_placement placement = {
        .pid = (uint32_t)bind_field_integer(L, 3, "pid", 1, INT32_MAX, 1),
        .clock_offset = bind_field_integer(L, 3, "clock_offset", INT64_MIN, INT64_MAX, 0),
        .timeless = bind_field_boolean(L, 3, "timeless", false),
    };
    dotnet_methods_send(methods, &placement, symbol_table_sink(table));
    return 0;
}

static const luaL_Reg class_methods[] = {{"read", read_trace}, {"add_to", add_to}, {0}};
static const struct bind_class methods_class = {"DotnetMethods", sizeof(struct dotnet_methods),
                                                class_methods, release};

static int new_methods(lua_State *L) {
    bind_new_handle(L, &methods_class);
    return 1;
}

static int redact(lua_State *L) {
    bind_try(L, dotnet_trace_redact(bind_check_fd(L, 1)));
    return 0;
}

static int open_module(lua_State *L) {
    static const luaL_Reg functions[] = {{"new_methods", new_methods}, {"redact", redact}, {0}};
    luaL_newlib(L, functions);
    return 1;
}

static int probe(lua_State *L) {
    struct clr_layout layout;
    struct error *error = clr_probe(bind_check_pid(L, 1), &layout);
    if (error)
        return bind_failure(L, error);
    lua_pushfstring(L, "%d.%d.%d", (int)layout.version, (int)layout.minor, (int)layout.patch);
    return 1;
}

static int open_outside(lua_State *L) {
    static const luaL_Reg functions[] = {{"probe", probe}, {0}};
    luaL_newlib(L, functions);
    return 1;
}

const luaL_Reg dotnet_modules[] = {
    {"jitprof.native.nettrace", open_module}, {"jitprof.native.dotnet", open_outside}, {0}};

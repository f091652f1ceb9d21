#include "bind/profile_description.h"

// Moves the value on top of the stack to the list at `holder`, which keeps it alive.
static void hold(lua_State *L, int holder) {
    lua_rawseti(L, holder, (lua_Integer)lua_rawlen(L, holder) + 1);
}

// Reads the table on top of the stack, and pops it.
static struct series pop_series(lua_State *L, int holder) {
    int table = lua_gettop(L);
    luaL_checktype(L, table, LUA_TTABLE);
    struct series series = {0};
    if (bind_push_field(L, table, "labels", LUA_TTABLE)) {
        series.label_count = lua_rawlen(L, -1) / 2;
        series.labels = bind_check_texts(L, -1, UINT16_MAX);
        hold(L, holder);
    }
    if (bind_push_field(L, table, "pids", LUA_TTABLE)) {
        series.pid_count = lua_rawlen(L, -1);
        uint32_t *pids = lua_newuserdatauv(L, series.pid_count * sizeof *pids, 0);
        hold(L, holder);
        for (size_t index = 0; index < series.pid_count; index++) {
            lua_rawgeti(L, -1, (lua_Integer)index + 1);
            pids[index] = (uint32_t)bind_check_range(L, -1, 0, UINT32_MAX);
            lua_pop(L, 1);
        }
        series.pids = pids;
    }
    lua_settop(L, table - 1);
    return series;
}

struct description bind_check_description(lua_State *L, int index) {
    luaL_checktype(L, index, LUA_TTABLE);
    struct description description = {
        .type = bind_field_text(L, index, "type", "events"),
        .unit = bind_field_text(L, index, "unit", "count"),
        .period_type = bind_field_text(L, index, "period_type", NULL),
        .period_unit = bind_field_text(L, index, "period_unit", "count"),
        .program = bind_field_text(L, index, "program", NULL),
        .comment = bind_field_text(L, index, "comment", NULL),
        .period = (uint64_t)bind_field_integer(L, index, "period", 0, INT64_MAX, 0),
        .start = (uint64_t)bind_field_integer(L, index, "start", 0, INT64_MAX, 0),
        .duration = (uint64_t)bind_field_integer(L, index, "duration", 0, INT64_MAX, 0),
    };
    if (!bind_push_field(L, index, "series", LUA_TTABLE))
        return description;
    int list = lua_gettop(L), holder = list + 1;
    description.series_count = lua_rawlen(L, list);
    lua_newtable(L);
    struct series *series = lua_newuserdatauv(L, description.series_count * sizeof *series, 0);
    for (size_t each = 0; each < description.series_count; each++) {
        lua_rawgeti(L, list, (lua_Integer)each + 1);
        series[each] = pop_series(L, holder);
    }
    description.series = series;
    return description;
}

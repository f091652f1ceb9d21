#include "bolt/watch.h"

#include <unistd.h>

#include "base/clock.h"
#include "bind/bind.h"

// What is being handed to Lua stays here meanwhile, in case Lua raises.
struct handle {
    struct watch *watch;
    struct id_map counts;
    struct branch_counts branches;
    crash_list crashes;
    struct tallies tallies;
};

static void release(void *state) {
    struct handle *handle = state;
    if (handle->watch)
        watch_close(handle->watch);
    tallies_free(&handle->tallies);
    branch_counts_free(&handle->branches);
    id_map_free(&handle->counts);
    vector_free(&handle->crashes);
}

static const struct bind_class watch_class;

static struct handle *check_handle(lua_State *L) {
    return bind_check_handle(L, 1, &watch_class);
}

static int follow(lua_State *L) {
    struct watch *watch = check_handle(L)->watch;
    bind_try(L, watch_follow(watch, (uint32_t)bind_check_range(L, 2, 1, INT32_MAX)));
    return 0;
}

static int set_sampling(lua_State *L) {
    watch_set_sampling(check_handle(L)->watch, lua_toboolean(L, 2));
    return 0;
}

static void push_counts(lua_State *L, struct id_map *counts) {
    lua_createtable(L, 0, (int)counts->count);
    id_map_each (slot, counts) {
        lua_pushinteger(L, (lua_Integer)slot->value);
        lua_rawseti(L, -2, (lua_Integer)slot->key);
    }
    id_map_free(counts);
}

static int push_branches(lua_State *L, struct branch_counts *branches) {
    lua_newtable(L);
    bind_set_integer(L, "samples", (lua_Integer)branches->samples);
    push_counts(L, &branches->taken);
    lua_setfield(L, -2, "taken");
    push_counts(L, &branches->runs);
    lua_setfield(L, -2, "runs");
    return 1;
}

static int take_branches(lua_State *L) {
    struct handle *handle = check_handle(L);
    branch_counts_free(&handle->branches);
    watch_take_branches(handle->watch, &handle->branches);
    return push_branches(L, &handle->branches);
}

static int take(lua_State *L) {
    struct handle *handle = check_handle(L);
    id_map_free(&handle->counts);
    uint64_t lost = watch_take_counts(handle->watch, &handle->counts);
    push_counts(L, &handle->counts);
    lua_pushinteger(L, (lua_Integer)lost);
    return 2;
}

static int take_files(lua_State *L) {
    struct handle *handle = check_handle(L);
    tallies_free(&handle->tallies);
    watch_take_tallies(handle->watch, &handle->tallies);
    lua_pushinteger(L, (lua_Integer)handle->tallies.inside);
    lua_newtable(L);
    vector_each (tally, &handle->tallies.others)
        bind_set_integer(L, (*tally)->path, (lua_Integer)(*tally)->samples);
    return 2;
}

static int take_crashes(lua_State *L) {
    struct handle *handle = check_handle(L);
    vector_free(&handle->crashes);
    watch_take_crashes(handle->watch, &handle->crashes);
    lua_newtable(L);
    vector_each (crash, &handle->crashes) {
        lua_newtable(L);
        bind_set_integer(L, "pid", crash->pid);
        bind_set_text(L, "signal", sigabbrev_np(crash->signal));
        lua_rawseti(L, -2, crash - handle->crashes.items + 1);
    }
    return 1;
}

static int take_problem(lua_State *L) {
    struct error *problem = watch_take_problem(check_handle(L)->watch);
    if (problem)
        bind_push_error(L, problem);
    else
        lua_pushnil(L);
    return 1;
}

static int process_count(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)watch_process_count(check_handle(L)->watch));
    return 1;
}

static int cpu_seconds(lua_State *L) {
    lua_pushnumber(L, (double)watch_cpu_time(check_handle(L)->watch) / (double)NS_PER_SECOND);
    return 1;
}

static int sees_crashes(lua_State *L) {
    lua_pushboolean(L, watch_sees_crashes(check_handle(L)->watch));
    return 1;
}

static int sees_execs(lua_State *L) {
    lua_pushboolean(L, watch_sees_execs(check_handle(L)->watch));
    return 1;
}

static const luaL_Reg methods[] = {
    {"follow", follow},
    {"set_sampling", set_sampling},
    {"take", take},
    {"take_branches", take_branches},
    {"take_files", take_files},
    {"take_crashes", take_crashes},
    {"take_problem", take_problem},
    {"process_count", process_count},
    {"cpu_seconds", cpu_seconds},
    {"sees_crashes", sees_crashes},
    {"sees_execs", sees_execs},
    {0},
};
static const struct bind_class watch_class = {"Watch", sizeof(struct handle), methods, release};

static int open_watch(lua_State *L) {
    luaL_checktype(L, 2, LUA_TTABLE);
    struct watch_settings settings = {
        .path = bind_check_text(L, 1),
        .frequency = (uint64_t)bind_field_integer(L, 2, "frequency", 1, INT32_MAX, 4000),
        .sampling = bind_field_boolean(L, 2, "sampling", true),
        .is_library = bind_field_boolean(L, 2, "is_library", false),
        .only_followed = bind_field_boolean(L, 2, "only_followed", false),
    };
    struct handle *handle = bind_new_handle(L, &watch_class);
    bind_try(L, watch_open(&settings, &handle->watch));
    return 1;
}

static int replay_branches(lua_State *L) {
    const char *path = bind_check_text(L, 2);
    struct handle *handle = bind_new_handle(L, &watch_class);
    int fd = bind_take_fd(L, 1);
    struct error *error = branch_counts_replay(&handle->branches, fd, path);
    close(fd);
    bind_try(L, error);
    return push_branches(L, &handle->branches);
}

const luaL_Reg bind_watch_module[] = {
    {"open", open_watch}, {"replay_branches", replay_branches}, {0}};

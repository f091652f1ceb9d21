// The targets that are written in Lua. The lines of Lua that run are what guides the fuzzer.
#include <lauxlib.h>

#include "bind/loop.h"
#include "bind/runtime.h"
#include "fuzz.h"

__attribute__((used, section("__libfuzzer_extra_counters"))) static uint8_t line_counters[1 << 14];

static void count_line(lua_State *L, lua_Debug *place) {
    static size_t previous;
    lua_getinfo(L, "S", place);
    size_t line = place->srclen * 1009 + (size_t)place->currentline;
    line_counters[(line * 31 + previous) % sizeof line_counters]++;
    previous = line;
}

static void call(lua_State *L, int arguments, int results) {
    if (lua_pcall(L, arguments, results, 0) != LUA_OK)
        fuzz_fail(luaL_tolstring(L, -1, NULL), __FILE__, __LINE__);
}

// A process fuzzes one target.
static void run_script(const char *path, struct fuzz_input input) {
    static lua_State *L;
    if (!L) {
        REQUIRE(!loop_start());
        L = luaL_newstate();
        runtime_open_libraries(L);
        REQUIRE(luaL_loadfile(L, path) == LUA_OK);
        call(L, 0, 1);
        lua_sethook(L, count_line, LUA_MASKLINE, 0);
    }
    lua_pushvalue(L, -1);
    lua_pushlstring(L, input.bytes, input.size);
    call(L, 1, 0);
}

void fuzz_container_state(struct fuzz_input input) {
    run_script("tests/fuzz/container_state.lua", input);
}

void fuzz_zip(struct fuzz_input input) {
    run_script("tests/fuzz/zip.lua", input);
}

// lua SCRIPT ARGUMENT...: Lua as a program of its own, to be linked with its static library.
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

int main(int argc, char **argv) {
    lua_State *state = argc > 1 ? luaL_newstate() : NULL;
    if (!state) {
        fputs("usage: lua SCRIPT ARGUMENT...\n", stderr);
        return 2;
    }
    luaL_openlibs(state);
    int status = luaL_loadfile(state, argv[1]);
    if (status == LUA_OK) {
        for (int index = 2; index < argc; index++) {
            lua_pushstring(state, argv[index]);
        }
        status = lua_pcall(state, argc - 2, 0, 0);
    }
    if (status != LUA_OK) {
        fprintf(stderr, "%s\n", lua_tostring(state, -1));
    }
    lua_close(state);
    return status;
}

#include "bind/preempt.h"

#include <signal.h>
#include <stdatomic.h>

#include "bind/bind.h"

enum {
    FIRST_INSTRUCTIONS = 1000
};

static const char HANDLER[] = "jitprof.preempt";

static _Atomic(lua_State *) running;
static atomic_bool signalled;
static void (*_Atomic chained[NSIG])(int);

static void on_instructions(lua_State *L, lua_Debug *unused) {
    (void)unused;
    if (!signalled) {
        lua_sethook(L, NULL, 0, 0);
        if (!signalled)
            return;
    }
    bool can_yield = lua_isyieldable(L);
    lua_getfield(L, LUA_REGISTRYINDEX, HANDLER);
    lua_pushboolean(L, can_yield);
    lua_sethook(L, on_instructions, LUA_MASKCOUNT, 1); // stays so if the handler raises
    lua_call(L, 1, 2);
    lua_sethook(L, on_instructions, LUA_MASKCOUNT, (int)lua_tointeger(L, -2));
    bool yields = can_yield && lua_toboolean(L, -1);
    lua_pop(L, 2);
    if (yields)
        lua_yield(L, 0);
}

// Lua allows lua_sethook in a signal handler.
static void hook_running(void) {
    lua_State *thread = running;
    if (thread && signalled)
        lua_sethook(thread, on_instructions, LUA_MASKCOUNT, FIRST_INSTRUCTIONS);
}

static void on_signal(int number) {
    signalled = true;
    hook_running();
    chained[number](number);
}

void preempt_on_signal(int number) {
    struct sigaction action;
    bool ends_work = number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGUSR1;
    if (!ends_work || sigaction(number, NULL, &action) < 0 || action.sa_handler == on_signal)
        return;
    chained[number] = action.sa_handler;
    action.sa_handler = on_signal;
    sigaction(number, &action, NULL);
}

// Calls the first upvalue, which runs a coroutine: the second upvalue, or else the first argument.
static int call_tracked(lua_State *L) {
    lua_State *thread = lua_tothread(L, lua_upvalueindex(2));
    if (!thread) {
        luaL_checktype(L, 1, LUA_TTHREAD);
        thread = lua_tothread(L, 1);
    }
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_State *before = atomic_exchange(&running, thread);
    hook_running();
    int status = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
    running = before;
    hook_running();
    return status == LUA_OK ? lua_gettop(L) : lua_error(L);
}

static int wrap_tracked(lua_State *L) {
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    lua_call(L, 1, 1);
    lua_getupvalue(L, -1, 1); // its coroutine
    lua_pushcclosure(L, call_tracked, 2);
    return 1;
}

static void track(lua_State *L, const char *name, lua_CFunction tracked) {
    lua_getfield(L, -1, name);
    lua_pushcclosure(L, tracked, 1);
    lua_setfield(L, -2, name);
}

static int preempt_install(lua_State *L) {
    luaL_checktype(L, 1, LUA_TFUNCTION);
    if (lua_getfield(L, LUA_REGISTRYINDEX, HANDLER) != LUA_TNIL)
        return luaL_error(L, "there is a handler already");
    lua_pushvalue(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, HANDLER);
    // A hook belongs to one coroutine, so the signal handler must know which one runs.
    lua_getglobal(L, "coroutine");
    track(L, "resume", call_tracked);
    track(L, "close", call_tracked);
    track(L, "wrap", wrap_tracked);
    return 0;
}

static int preempt_rest(lua_State *L) {
    (void)L;
    signalled = false;
    return 0;
}

const luaL_Reg bind_preempt_module[] = {{"install", preempt_install}, {"rest", preempt_rest}, {0}};

#include "bind/runtime.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include <lualib.h>

#include "bind/bind.h"
#include "bind/embedded.h"
#include "bind/loop.h"
#include "linux/child.h"

enum {
    LARGE_ALLOCATION = 256 * 1024,
    KEPT_FREE = 8 << 20,    // for what each batch of samples, and each report, fills anew
    COLLECTION_PAUSE = 300, // percent; most of the heap is code, which need not be marked so often
};

struct program {
    const char *source;
    int argc;
    char **argv;
};

// Otherwise the next file opened would receive what is meant for the terminal. Stdin and stdout are
// opened the wrong way round, so that using them still fails.
static bool occupy_standard_descriptors(void) {
    static const int modes[] = {O_WRONLY, O_RDONLY, O_WRONLY};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", modes[fd]) != fd)
            return false;
    return true;
}

static void prepare_signals(void) {
    // A failed write is an error to report, not a reason to die.
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    // Were it inherited as ignored, the kernel would reap our children for us.
    (void)signal(SIGCHLD, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

static int load_by_full_name(lua_State *L) {
    lua_getglobal(L, "require");
    lua_pushvalue(L, 2);
    lua_call(L, 1, 1);
    return 1;
}

static const struct embedded_file *find_module(lua_State *L, const char *name) {
    const char *stem = luaL_gsub(L, name, ".", "/");
    const struct embedded_file *file = embedded_find(lua_pushfstring(L, "compiled/%s", stem));
    return file ? file : embedded_find(lua_pushfstring(L, "compiled/%s/init", stem));
}

static int search_embedded(lua_State *L) {
    const char *name = bind_check_text(L, 1);
    const struct embedded_file *file = find_module(L, name);
    // A runtime's modules go by their short names too: jitprof.NAME is jitprof.runtime.NAME.
    const char *full_name = luaL_gsub(L, name, "jitprof.", "jitprof.runtime.");
    if (!file && find_module(L, full_name)) {
        lua_pushcfunction(L, load_by_full_name);
        lua_pushstring(L, full_name);
        return 2;
    }
    if (!file) {
        lua_pushfstring(L, "no built-in module '%s'", name);
        return 1;
    }
    if (luaL_loadbufferx(L, file->bytes, file->size, name, "b") != LUA_OK)
        return lua_error(L);
    return 1;
}

// jitprof runs as root, so nothing is loaded from the working directory or through LUA_PATH.
static void restrict_require(lua_State *L) {
    lua_getglobal(L, LUA_LOADLIBNAME);
    bind_set_text(L, "path", "");
    bind_set_text(L, "cpath", "");
    bind_set_text(L, "loadlib", NULL);
    lua_getfield(L, -1, "searchers");
    lua_newtable(L);
    lua_rawgeti(L, -2, 1); // the one for package.preload
    lua_rawseti(L, -2, 1);
    lua_pushcfunction(L, search_embedded);
    lua_rawseti(L, -2, 2);
    lua_setfield(L, -3, "searchers");
    lua_pop(L, 2);
}

static int open_native_module(lua_State *L) {
    lua_newtable(L);
    luaL_setfuncs(L, lua_touserdata(L, lua_upvalueindex(1)), 0);
    return 1;
}

static void preload(lua_State *L, const char *name, const luaL_Reg *functions) {
    lua_pushlightuserdata(L, (void *)functions);
    lua_pushcclosure(L, open_native_module, 1);
    lua_setfield(L, -2, name);
}

static void register_native_modules(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
#define ADD_MODULE(name) preload(L, "jitprof.native." #name, bind_##name##_module);
    NATIVE_MODULES(ADD_MODULE)
#define ADD_RUNTIME_MODULES(name)                                                                  \
    if (name##_modules)                                                                            \
        luaL_setfuncs(L, name##_modules, 0);
    EACH_RUNTIME(ADD_RUNTIME_MODULES)
    lua_pop(L, 1);
}

// Errors raised from C and from Lua share one metatable.
static void load_errors(lua_State *L) {
    lua_getglobal(L, "require");
    lua_pushliteral(L, "jitprof.errors");
    lua_call(L, 1, 1);
    lua_getfield(L, -1, "metatable");
    lua_setfield(L, LUA_REGISTRYINDEX, "jitprof.Error");
    lua_pop(L, 1);
}

void runtime_open_libraries(lua_State *L) {
    luaL_openlibs(L);
    restrict_require(L);
    register_native_modules(L);
    load_errors(L);
}

static int run_program(lua_State *L) {
    const struct program *program = lua_touserdata(L, 1);
    runtime_open_libraries(L);
    if (luaL_loadbufferx(L, program->source, strlen(program->source), "=main", "t") != LUA_OK)
        return lua_error(L);
    lua_newtable(L);
    for (int i = 1; i < program->argc; i++) {
        lua_pushstring(L, program->argv[i]);
        lua_rawseti(L, -2, i);
    }
    lua_call(L, 1, 1);
    return 1;
}

static int error_as_text(lua_State *L) {
    luaL_tolstring(L, 1, NULL);
    return 1;
}

static int report_failure(const char *message) {
    (void)fprintf(stderr, "jitprof: %s\n", message);
    return 1;
}

int runtime_run(const char *source, int argc, char **argv) {
    if (!occupy_standard_descriptors())
        return report_failure("cannot open /dev/null");
    // Left to adapt, the threshold rises, and each outgrown table stays in the heap as a hole.
    mallopt(M_MMAP_THRESHOLD, LARGE_ALLOCATION);
    mallopt(M_TRIM_THRESHOLD, KEPT_FREE);
    // Sealing then takes over the pages that the capture thread has freed.
    mallopt(M_ARENA_MAX, 1);
    prepare_signals();
    child_raise_own_descriptor_limit();
    const char *problem = loop_start();
    if (problem)
        return report_failure(problem);
    lua_State *L = luaL_newstate();
    if (!L)
        return report_failure("out of memory");
    lua_gc(L, LUA_GCINC, COLLECTION_PAUSE, 0, 0);

    struct program program = {source, argc, argv};
    lua_pushcfunction(L, error_as_text);
    lua_pushcfunction(L, run_program);
    lua_pushlightuserdata(L, &program);
    int status = lua_pcall(L, 1, 1, 1) == LUA_OK ? (int)lua_tointeger(L, -1)
                                                 : report_failure(lua_tostring(L, -1));
    lua_close(L);
    loop_finish();
    return status;
}

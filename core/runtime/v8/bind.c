#include <fcntl.h>

#include "bind/bind.h"
#include "runtime/v8/layout.h"
#include "unwind/remote.h"

static int probe(lua_State *L) {
    pid_t pid = bind_check_pid(L, 1);
    int fd = bind_check_fd(L, 2);
    struct elf_file file;
    struct v8_layout layout = {0};
    struct error *error = elf_file_open(&file, fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (!error)
        error = v8_layout_read(&file, &layout);
    elf_file_close(&file);
    if (!error) {
        struct remote_process process;
        error = remote_process_open(&process, pid);
        remote_process_close(&process);
    }
    if (error)
        bind_push_error(L, error);
    else
        lua_pushnil(L);
    lua_pushstring(L, layout.major ? layout.version : NULL);
    return 2;
}

static int open_module(lua_State *L) {
    static const luaL_Reg functions[] = {{"probe", probe}, {0}};
    luaL_newlib(L, functions);
    return 1;
}

const luaL_Reg v8_modules[] = {{"jitprof.native.v8", open_module}, {0}};

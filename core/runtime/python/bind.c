#include <fcntl.h>

#include "bind/bind.h"
#include "runtime/python/layout.h"

static int identify(lua_State *L) {
    struct elf_image *image = NULL;
    struct py_layout layout;
    error_free(elf_image_open(fcntl(bind_check_fd(L, 1), F_DUPFD_CLOEXEC, 0), &image));
    bool is_python = image && py_is_interpreter(image);
    struct error *error = is_python ? py_layout_read(image, &layout) : NULL;
    elf_image_close(image);
    if (!is_python)
        return 0;
    lua_pushstring(L, layout.version);
    lua_pushstring(L, error ? error->message : NULL);
    error_free(error);
    return 2;
}

static int open_module(lua_State *L) {
    static const luaL_Reg functions[] = {{"identify", identify}, {0}};
    luaL_newlib(L, functions);
    return 1;
}

const luaL_Reg python_modules[] = {{"jitprof.native.python", open_module}, {0}};

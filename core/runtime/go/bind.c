#include "bind/bind.h"
#include "runtime/go/table.h"

// The release of Go that built a file, "" if that is not known, or nothing for any other file.
static int version(lua_State *L) {
    bind_check_fd(L, 1);
    struct buffer *text = bind_new_buffer(L);
    struct elf_image *image;
    error_free(elf_image_open(bind_take_fd(L, 1), &image));
    bool is_go = image && go_is_program(image);
    if (is_go)
        go_append_version(image, text);
    elf_image_close(image);
    if (!is_go)
        return 0;
    bind_finish_buffer(L);
    return 1;
}

static int open_module(lua_State *L) {
    static const luaL_Reg functions[] = {{"version", version}, {0}};
    luaL_newlib(L, functions);
    return 1;
}

const luaL_Reg go_modules[] = {{"jitprof.native.go", open_module}, {0}};

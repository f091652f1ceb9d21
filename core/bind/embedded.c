#include "bind/embedded.h"

#include "base/text.h"
#include "bind/bind.h"

const struct embedded_file *embedded_find(const char *path) {
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return file;
    return NULL;
}

static int embedded_read(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    const struct embedded_file *file = embedded_find(path);
    if (!file)
        return bind_failure(L, error_new("ENOENT", "no built-in file is called %s", path));
    lua_pushlstring(L, file->bytes, file->size);
    return 1;
}

static int embedded_list(lua_State *L) {
    const char *prefix = bind_check_text(L, 1);
    lua_newtable(L);
    lua_Integer count = 0;
    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        if (text_starts_with(file->path, prefix)) {
            lua_pushstring(L, file->path);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

const luaL_Reg bind_embedded_module[] = {
    {"list", embedded_list},
    {"read", embedded_read},
    {NULL, NULL},
};

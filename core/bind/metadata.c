// A file's owner, mode, time and extended attributes. They go by descriptor, so that a name which
// is swapped for a link meanwhile cannot lead anywhere else.
#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "bind/bind.h"
#include "bind/file.h"

static int get_attributes(lua_State *L) {
    const struct file *file = file_check(L, 1);
    char *names = lua_newuserdatauv(L, XATTR_LIST_MAX + XATTR_SIZE_MAX, 0);
    char *value = names + XATTR_LIST_MAX;
    ssize_t total = flistxattr(file->fd, names, XATTR_LIST_MAX);
    if (total < 0 && errno != ENOTSUP)
        bind_try(L, error_errno("cannot list the attributes of %s", file->name));
    lua_newtable(L);
    for (const char *name = names; name - names < total; name += strlen(name) + 1) {
        ssize_t size = fgetxattr(file->fd, name, value, XATTR_SIZE_MAX);
        if (size < 0)
            bind_try(L, error_errno("cannot read the attribute %s of %s", name, file->name));
        lua_pushlstring(L, value, (size_t)size);
        lua_setfield(L, -2, name);
    }
    return 1;
}

static int set_attribute(lua_State *L) {
    const struct file *file = file_check(L, 1);
    const char *name = bind_check_text(L, 2);
    size_t size;
    const char *value = luaL_optlstring(L, 3, NULL, &size);
    if ((value ? fsetxattr(file->fd, name, value, size, 0) : fremovexattr(file->fd, name)) < 0)
        bind_try(L, error_errno("cannot set the attribute %s of %s", name, file->name));
    return 0;
}

static int set_owner(lua_State *L) {
    const struct file *file = file_check(L, 1);
    uid_t uid = (uid_t)bind_check_range(L, 2, 0, LARGEST_USER_ID);
    gid_t gid = (gid_t)bind_check_range(L, 3, 0, LARGEST_USER_ID);
    if (fchown(file->fd, uid, gid) < 0)
        bind_try(L, error_errno("cannot give %s to %u:%u", file->name, uid, gid));
    return 0;
}

static int set_mode(lua_State *L) {
    const struct file *file = file_check(L, 1);
    if (fchmod(file->fd, (mode_t)bind_check_range(L, 2, 0, ALLPERMS)) < 0)
        bind_try(L, error_errno("cannot set the permissions of %s", file->name));
    return 0;
}

static int set_modified(lua_State *L) {
    const struct file *file = file_check(L, 1);
    uint64_t time = (uint64_t)bind_check_range(L, 2, 0, INT64_MAX);
    const struct timespec times[] = {
        {.tv_nsec = UTIME_OMIT},
        {.tv_sec = (time_t)(time / NS_PER_SECOND), .tv_nsec = (long)(time % NS_PER_SECOND)},
    };
    if (futimens(file->fd, times) < 0)
        bind_try(L, error_errno("cannot set the time of %s", file->name));
    return 0;
}

const luaL_Reg bind_metadata_module[] = {
    {"attributes", get_attributes}, {"set_attribute", set_attribute}, {"set_mode", set_mode},
    {"set_modified", set_modified}, {"set_owner", set_owner},         {0},
};

// Each function returns its result, or nil and an error; jitprof.fs decides what to raise.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "base/memory.h"
#include "bind/bind.h"
#include "bind/file.h"
#include "linux/root.h"

static int optional_directory(lua_State *L, int index) {
    return lua_isnoneornil(L, index) ? AT_FDCWD : bind_check_fd(L, index);
}

static int fs_open(lua_State *L) {
    static const char *const modes[] = {"r",         "r+",           "w", "a", "x",
                                        "directory", "subdirectory", NULL};
    static const int mode_flags[] = {
        O_RDONLY,
        O_RDWR,
        O_WRONLY | O_CREAT | O_TRUNC,
        O_WRONLY | O_CREAT | O_APPEND,
        O_RDWR | O_CREAT | O_EXCL,
        O_PATH | O_DIRECTORY,
        O_PATH | O_DIRECTORY | O_NOFOLLOW,
    };
    const char *path = bind_check_text(L, 1);
    int flags = mode_flags[luaL_checkoption(L, 2, "r", modes)];
    mode_t permissions =
        lua_isnoneornil(L, 3) ? DEFFILEMODE : (mode_t)bind_check_range(L, 3, 0, ALLPERMS);
    int directory = optional_directory(L, 4);
    int *fd = bind_new_file(L, path);
    // O_NONBLOCK only for the open, which on a FIFO would wait for the other end.
    *fd = openat(directory, path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, permissions);
    if (*fd < 0)
        return bind_failure(L, error_errno("cannot open %s", path));
    fcntl(*fd, F_SETFL, flags & O_APPEND);
    return 1;
}

static int fs_open_regular(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    int root = optional_directory(L, 2);
    int *fd = bind_new_file(L, path);
    struct error *error =
        root == AT_FDCWD ? file_open_regular(path, fd) : root_open_file(root, path, fd);
    return error ? bind_failure(L, error) : 1;
}

static int fs_temporary(lua_State *L) {
    const char *folder = bind_check_text(L, 1);
    int *fd = bind_new_file(L, "a temporary file");
    *fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (*fd < 0)
        *fd = memfd_create("jitprof", MFD_CLOEXEC);
    return *fd < 0 ? bind_failure(L, error_errno("cannot make a temporary file")) : 1;
}

static int fs_resolve(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    int root = bind_check_fd(L, 2);
    bool follow = lua_toboolean(L, 3);
    int *fd = bind_new_file(L, path);
    *fd = root_resolve(root, path, follow);
    return *fd < 0 ? bind_failure(L, error_errno("cannot find %s", path)) : 1;
}

static int fs_stat(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    struct stat status;
    if (fstatat(AT_FDCWD, path, &status, lua_toboolean(L, 2) ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return bind_failure(L, error_errno("cannot find %s", path));
    file_push_status(L, &status);
    return 1;
}

static void release_listing(void *state) {
    DIR *listing = *(DIR **)state;
    if (listing)
        closedir(listing);
}

static const struct bind_class listing_class = {
    .name = "Listing",
    .size = sizeof(DIR *),
    .release = release_listing,
};

static struct error *push_names(lua_State *L, DIR *listing, const char *path) {
    static const lua_Integer most_names = 4 << 20;
    lua_newtable(L);
    for (lua_Integer count = 0; count <= most_names;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            return errno ? error_errno("cannot list %s", path) : NULL;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            lua_pushstring(L, entry->d_name);
            lua_rawseti(L, -2, ++count);
        }
    }
    return error_new("limit", "%s has more than %lld entries", path, most_names);
}

static int fs_list(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    int directory = optional_directory(L, 2);
    DIR **listing = bind_new_handle(L, &listing_class);
    int fd = openat(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!*listing) {
        struct error *error = error_errno("cannot list %s", path);
        release_fd(&fd);
        return bind_failure(L, error);
    }
    struct error *error = push_names(L, *listing, path);
    bind_close_handle(L, -2, &listing_class);
    return error ? bind_failure(L, error) : 1;
}

static int fs_readlink(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    char text[PATH_MAX];
    ssize_t size = readlinkat(optional_directory(L, 2), path, text, sizeof text);
    if (size < 0)
        return bind_failure(L, error_errno("cannot read the link %s", path));
    lua_pushlstring(L, text, (size_t)size);
    return 1;
}

static int fs_realpath(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    char resolved[PATH_MAX];
    if (!realpath(path, resolved))
        return bind_failure(L, error_errno("cannot find %s", path));
    lua_pushstring(L, resolved);
    return 1;
}

static int fs_make_directory(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    mode_t mode = lua_isnoneornil(L, 2) ? ACCESSPERMS : (mode_t)bind_check_range(L, 2, 0, ALLPERMS);
    if (mkdir(path, mode) < 0)
        return bind_failure(L, error_errno("cannot create the folder %s", path));
    return bind_outcome(L, NULL);
}

static int fs_set_permissions(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    if (chmod(path, (mode_t)bind_check_range(L, 2, 0, ALLPERMS)) < 0)
        return bind_failure(L, error_errno("cannot set the permissions of %s", path));
    return bind_outcome(L, NULL);
}

static int fs_remove(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    int directory = optional_directory(L, 2);
    if (unlinkat(directory, path, 0) < 0 &&
        (errno != EISDIR || unlinkat(directory, path, AT_REMOVEDIR) < 0))
        return bind_failure(L, error_errno("cannot remove %s", path));
    return bind_outcome(L, NULL);
}

static int fs_rename(lua_State *L) {
    const char *from = bind_check_text(L, 1), *to = bind_check_text(L, 2);
    if (rename(from, to) < 0)
        return bind_failure(L, error_errno("cannot rename %s to %s", from, to));
    return bind_outcome(L, NULL);
}

// Some file systems, such as NFS, lack the flag; a new link never replaces anything either.
static int fs_rename_new(lua_State *L) {
    const char *from = bind_check_text(L, 1), *to = bind_check_text(L, 2);
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) < 0 &&
        (errno == EEXIST || link(from, to) < 0 || unlink(from) < 0))
        return bind_failure(L, error_errno("cannot rename %s to %s", from, to));
    return bind_outcome(L, NULL);
}

static int fs_exchange(lua_State *L) {
    const char *one = bind_check_text(L, 1), *other = bind_check_text(L, 2);
    if (renameat2(AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE) < 0)
        return bind_failure(L, error_errno("cannot exchange %s and %s", one, other));
    return bind_outcome(L, NULL);
}

static int fs_link(lua_State *L) {
    const char *from = bind_check_text(L, 1), *to = bind_check_text(L, 2);
    if (link(from, to) < 0)
        return bind_failure(L, error_errno("cannot link %s to %s", to, from));
    return bind_outcome(L, NULL);
}

static int fs_free_space(lua_State *L) {
    const char *path = bind_check_text(L, 1);
    struct statvfs status;
    if (statvfs(path, &status) < 0)
        return bind_failure(L, error_errno("cannot find the free space of %s", path));
    lua_pushinteger(L, (lua_Integer)(status.f_bavail * status.f_frsize));
    lua_pushinteger(L, (lua_Integer)(status.f_blocks * status.f_frsize));
    return 2;
}

const luaL_Reg bind_fs_module[] = {
    {"exchange", fs_exchange},
    {"link", fs_link},
    {"free_space", fs_free_space},
    {"list", fs_list},
    {"make_directory", fs_make_directory},
    {"open", fs_open},
    {"open_regular", fs_open_regular},
    {"readlink", fs_readlink},
    {"realpath", fs_realpath},
    {"remove", fs_remove},
    {"rename", fs_rename},
    {"rename_new", fs_rename_new},
    {"resolve", fs_resolve},
    {"set_permissions", fs_set_permissions},
    {"stat", fs_stat},
    {"temporary", fs_temporary},
    {0},
};

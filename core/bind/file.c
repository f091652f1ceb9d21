#include "bind/file.h"

#include <errno.h>
#include <sys/file.h>

#include <nettle/sha2.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "bind/bind.h"
#include "bind/loop.h"
#include "linux/child.h"

enum {
    CHUNK_SIZE = 64 << 10,
    DEFAULT_LIMIT = 256 << 20,
    LARGEST_READ = 1 << 30,
};

static lua_Integer nanoseconds(struct timespec time) {
    return (lua_Integer)((uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec);
}

static const char *type_name(mode_t mode) {
    switch (mode & S_IFMT) {
    case S_IFREG:
        return "file";
    case S_IFDIR:
        return "directory";
    case S_IFLNK:
        return "symlink";
    case S_IFSOCK:
        return "socket";
    case S_IFIFO:
        return "fifo";
    case S_IFCHR:
    case S_IFBLK:
        return "device";
    default:
        return "other";
    }
}

void file_push_status(lua_State *L, const struct stat *status) {
    lua_createtable(L, 0, 10);
    bind_set_text(L, "type", type_name(status->st_mode));
    bind_set_integer(L, "size", status->st_size);
    bind_set_integer(L, "uid", status->st_uid);
    bind_set_integer(L, "gid", status->st_gid);
    bind_set_integer(L, "mode", status->st_mode & ALLPERMS);
    bind_set_integer(L, "device", (lua_Integer)status->st_dev);
    bind_set_integer(L, "inode", (lua_Integer)status->st_ino);
    bind_set_integer(L, "links", (lua_Integer)status->st_nlink);
    bind_set_integer(L, "modified", nanoseconds(status->st_mtim));
    bind_set_integer(L, "changed", nanoseconds(status->st_ctim));
}

// Pushes up to `wanted` bytes, fewer only at the end. A negative offset is the current position.
static size_t push_contents(lua_State *L, struct file *file, size_t wanted, off_t offset) {
    luaL_Buffer contents;
    luaL_buffinit(L, &contents);
    size_t total = 0;
    while (total < wanted) {
        size_t size = total < CHUNK_SIZE ? total + 4096 : CHUNK_SIZE;
        size = size < wanted - total ? size : wanted - total;
        char *room = luaL_prepbuffsize(&contents, size);
        ssize_t got =
            TEMP_FAILURE_RETRY(offset < 0 ? read(file->fd, room, size)
                                          : pread(file->fd, room, size, offset + (off_t)total));
        if (got < 0)
            bind_try(L, error_errno("cannot read %s", file->name));
        if (got <= 0)
            break;
        luaL_addsize(&contents, (size_t)got);
        total += (size_t)got;
    }
    luaL_pushresult(&contents);
    return total;
}

static int file_read(lua_State *L) {
    struct file *file = file_check(L, 1);
    size_t wanted = (size_t)bind_check_range(L, 2, 0, LARGEST_READ);
    off_t offset = lua_isnoneornil(L, 3) ? -1 : bind_check_range(L, 3, 0, INT64_MAX - LARGEST_READ);
    if (push_contents(L, file, wanted, offset) == 0 && wanted)
        lua_pushnil(L);
    return 1;
}

static int file_read_all(lua_State *L) {
    struct file *file = file_check(L, 1);
    size_t limit =
        lua_isnoneornil(L, 2) ? DEFAULT_LIMIT : (size_t)bind_check_range(L, 2, 0, INT64_MAX);
    limit = limit < LARGEST_READ ? limit : LARGEST_READ;
    if (push_contents(L, file, limit + 1, -1) > limit)
        bind_try(L,
                 error_new("limit", "%s is larger than the limit of %zu bytes", file->name, limit));
    return 1;
}

static int file_write(lua_State *L) {
    struct file *file = file_check(L, 1);
    size_t size;
    const char *bytes = luaL_checklstring(L, 2, &size);
    bind_try(L, error_context(io_write_all(file->fd, bytes, size), "%s", file->name));
    return 0;
}

static int file_stat(lua_State *L) {
    struct file *file = file_check(L, 1);
    struct stat status = {0};
    if (fstat(file->fd, &status) < 0)
        bind_try(L, error_errno("cannot examine %s", file->name));
    file_push_status(L, &status);
    return 1;
}

static int file_truncate(lua_State *L) {
    struct file *file = file_check(L, 1);
    if (ftruncate(file->fd, bind_check_range(L, 2, 0, INT64_MAX)) < 0)
        bind_try(L, error_errno("cannot truncate %s", file->name));
    return 0;
}

static int file_sync(lua_State *L) {
    struct file *file = file_check(L, 1);
    if (fsync(file->fd) < 0)
        bind_try(L, error_errno("cannot write %s", file->name));
    return 0;
}

static int file_lock(lua_State *L) {
    struct file *file = file_check(L, 1);
    bool locked = flock(file->fd, LOCK_EX | LOCK_NB) == 0;
    if (!locked && errno != EWOULDBLOCK)
        bind_try(L, error_errno("cannot lock %s", file->name));
    lua_pushboolean(L, locked);
    return 1;
}

void file_push_digest(lua_State *L, struct sha256_ctx *hash) {
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_digest(hash, sizeof digest, digest);
    text_append_hex(bind_new_buffer(L), digest, sizeof digest);
    bind_finish_buffer(L);
}

static int file_sha256(lua_State *L) {
    struct file *file = file_check(L, 1);
    struct sha256_ctx hash;
    sha256_init(&hash);
    uint8_t chunk[CHUNK_SIZE];
    ssize_t got;
    for (off_t at = 0; (got = TEMP_FAILURE_RETRY(pread(file->fd, chunk, sizeof chunk, at))) > 0;
         at += got)
        sha256_update(&hash, (size_t)got, chunk);
    if (got < 0)
        bind_try(L, error_errno("cannot read %s", file->name));
    file_push_digest(L, &hash);
    return 1;
}

static void release_file(void *state) {
    struct file *file = state;
    if (file->fd >= 0)
        loop_forget_descriptor(file->fd);
    release_fd(&file->fd);
    free(file->name);
    file->name = NULL;
    if (file->feeder)
        child_reap_soon(file->feeder);
    file->feeder = 0;
}

static int file_allocate(lua_State *L) {
    const struct file *file = file_check(L, 1);
    int failure = posix_fallocate(file->fd, 0, (off_t)bind_check_range(L, 2, 1, 1 << 30));
    lua_pushboolean(L, failure == 0);
    return 1;
}

static int file_rewind(lua_State *L) {
    const struct file *file = file_check(L, 1);
    if (lseek(file->fd, 0, SEEK_SET) < 0)
        bind_try(L, error_errno("cannot rewind %s", file->name));
    return 0;
}

static const luaL_Reg file_methods[] = {
    {"allocate", file_allocate},
    {"rewind", file_rewind},
    {"lock", file_lock},
    {"read", file_read},
    {"read_all", file_read_all},
    {"sha256", file_sha256},
    {"stat", file_stat},
    {"sync", file_sync},
    {"truncate", file_truncate},
    {"write", file_write},
    {0},
};

static const struct bind_class file_class = {
    .name = "File",
    .size = sizeof(struct file),
    .methods = file_methods,
    .release = release_file,
};

struct file *file_check(lua_State *L, int index) {
    return bind_check_handle(L, index, &file_class);
}

int bind_check_fd(lua_State *L, int index) {
    return file_check(L, index)->fd;
}

int bind_take_fd(lua_State *L, int index) {
    int fd = take_fd(&file_check(L, index)->fd);
    loop_forget_descriptor(fd);
    bind_close_handle(L, index, &file_class);
    return fd;
}

int *bind_new_file(lua_State *L, const char *name) {
    struct file *file = bind_new_handle(L, &file_class);
    *file = (struct file){.fd = -1, .name = xstrdup(name)};
    return &file->fd;
}

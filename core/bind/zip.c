// Zips, through libarchive. A reader goes through the entries in the order in which they lie, and
// unpacks them to a descriptor, never by their names.
#include <errno.h>
#include <fcntl.h>

#include <archive.h>
#include <archive_entry.h>

#include "base/io.h"
#include "base/memory.h"
#include "bind/bind.h"
#include "bind/file.h"

enum {
    CHUNK_SIZE = 16 << 10,
    MOST_DIRECTORY_MIB = 32,
};

struct zip {
    struct archive *archive;
    struct archive_entry *entry;
    int fd, errnum;
    int64_t position, size, directory;
    size_t read_for_directory;
    char chunk[CHUNK_SIZE];
};

static const struct bind_class reader_class, writer_class;

// Takes the place of libarchive's conversion of a name, which composes accents and refuses bad
// UTF-8. A name must keep its bytes, or it would not be the one in SHA256SUMS.
int keep_name(struct archive_entry *entry, const char *name, size_t size,
              void *conversion) __asm__("__wrap__archive_entry_copy_pathname_l");
int keep_name(struct archive_entry *entry, const char *name, size_t size, void *conversion) {
    (void)conversion;
    SCOPED_FREE char *copy = memcpy(xcalloc(1, size + 1), name, size);
    archive_entry_copy_pathname(entry, copy);
    return 0;
}

static bool has_long_directory(const struct zip *zip) {
    return zip->read_for_directory > (MOST_DIRECTORY_MIB << 20) + 4 * CHUNK_SIZE;
}

// The file's own position is left alone. libarchive reads the directory before the first entry.
static la_ssize_t read_chunk(struct archive *archive, void *state, const void **bytes) {
    (void)archive;
    struct zip *zip = state;
    ssize_t got = TEMP_FAILURE_RETRY(pread(zip->fd, zip->chunk, CHUNK_SIZE, zip->position));
    if (got < 0)
        zip->errnum = errno;
    if (got < 0 || has_long_directory(zip))
        return -1;
    zip->read_for_directory += zip->entry ? 0 : (size_t)got;
    zip->position += got;
    *bytes = zip->chunk;
    return got;
}

static la_int64_t seek(struct archive *archive, void *state, la_int64_t offset, int whence) {
    (void)archive;
    struct zip *zip = state;
    int64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? zip->position : zip->size;
    if (offset < -from || offset > zip->size - from)
        return ARCHIVE_FATAL;
    zip->position = from + offset;
    char magic[4];
    if (!zip->entry && pread(zip->fd, magic, 4, zip->position) == 4 && !memcmp(magic, "PK\1\2", 4))
        zip->directory = zip->position;
    return zip->position;
}

// The directory is read whole, so that its size is counted.
static la_int64_t skip(struct archive *archive, void *state, la_int64_t size) {
    const struct zip *zip = state;
    return zip->entry && seek(archive, state, size, SEEK_CUR) >= 0 ? size : 0;
}

static struct error *read_failure(const struct zip *zip, const char *what) {
    if (has_long_directory(zip))
        return error_new("limit", "its directory takes over %d MiB", MOST_DIRECTORY_MIB);
    errno = zip->errnum;
    return errno ? error_errno("cannot read %s", what)
                 : error_new("malformed", "%s is damaged or cut short", what);
}

static int next_entry(lua_State *L) {
    struct zip *zip = bind_check_handle(L, 1, &reader_class);
    struct archive_entry *entry;
    int status = archive_read_next_header(zip->archive, &entry);
    zip->entry = entry;
    if (status == ARCHIVE_EOF)
        return 0;
    if (status != ARCHIVE_OK)
        bind_try(L, read_failure(zip, "the zip"));
    mode_t type = archive_entry_filetype(zip->entry);
    const char *method = archive_format_name(zip->archive);
    lua_newtable(L);
    bind_set_text(L, "name", archive_entry_pathname(zip->entry));
    bind_set_text(L, "type", type == AE_IFREG ? "file" : type == AE_IFDIR ? "directory" : "other");
    bind_set_integer(L, "size", archive_entry_size(zip->entry));
    bind_set_integer(L, "offset", archive_filter_bytes(zip->archive, 0));
    bind_set_boolean(L, "is_plain",
                     strstr(method, "(deflation)") || strstr(method, "(uncompressed)"));
    lua_pushinteger(L, zip->directory);
    return 2;
}

// Unpacks the current entry, and refuses data beyond its declared size. The limits were checked
// against that size.
static void unpack_entry(lua_State *L, int output, struct sha256_ctx *hash, struct buffer *text) {
    struct zip *zip = bind_check_handle(L, 1, &reader_class);
    luaL_argcheck(L, zip->entry, 1, "is at no entry");
    const char *name = archive_entry_pathname(zip->entry);
    int64_t left = archive_entry_size(zip->entry);
    uint8_t bytes[4 * CHUNK_SIZE];
    la_ssize_t got;
    while ((got = archive_read_data(zip->archive, bytes, sizeof bytes)) > 0 && got <= left) {
        left -= got;
        if (hash)
            sha256_update(hash, (size_t)got, bytes);
        else if (text)
            buffer_append(text, bytes, (size_t)got);
        else
            bind_try(L,
                     error_context(io_write_all(output, bytes, (size_t)got), "unpacking %s", name));
    }
    if (got || left)
        bind_try(L, read_failure(zip, name));
}

static int unpack(lua_State *L) {
    unpack_entry(L, bind_check_fd(L, 2), NULL, NULL);
    return 0;
}

static int sha256(lua_State *L) {
    struct sha256_ctx hash;
    sha256_init(&hash);
    unpack_entry(L, -1, &hash, NULL);
    file_push_digest(L, &hash);
    return 1;
}

static int read_all(lua_State *L) {
    unpack_entry(L, -1, NULL, bind_new_buffer(L));
    bind_finish_buffer(L);
    return 1;
}

static void check_written(lua_State *L, const struct zip *zip, bool is_written) {
    if (!is_written) {
        errno = archive_errno(zip->archive) > 0 ? archive_errno(zip->archive) : EIO;
        bind_try(L, error_errno("cannot write the zip"));
    }
}

static int add(lua_State *L) {
    struct zip *zip = bind_check_handle(L, 1, &writer_class);
    const char *name = bind_check_text(L, 2);
    int source = bind_check_fd(L, 3);
    struct stat file;
    if (fstat(source, &file) < 0)
        bind_try(L, error_errno("cannot read %s", name));
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | S_IRUSR | S_IWUSR);
    archive_entry_set_size(entry, file.st_size);
    archive_entry_set_mtime(entry, file.st_mtime, 0);
    int status = archive_write_header(zip->archive, entry);
    archive_entry_free(entry);
    check_written(L, zip, status == ARCHIVE_OK);
    for (off_t done = 0, got; done < file.st_size; done += got) {
        got = TEMP_FAILURE_RETRY(pread(source, zip->chunk, CHUNK_SIZE, done));
        if (got <= 0)
            bind_try(L, got ? error_errno("cannot read %s", name)
                            : error_new("EIO", "%s shrank while it was read", name));
        check_written(L, zip, archive_write_data(zip->archive, zip->chunk, (size_t)got) >= 0);
    }
    return 0;
}

static int finish(lua_State *L) {
    struct zip *zip = bind_check_handle(L, 1, &writer_class);
    check_written(L, zip, archive_write_close(zip->archive) == ARCHIVE_OK);
    bind_close_handle(L, 1, &writer_class);
    return 0;
}

static void release(void *state) {
    struct zip *zip = state;
    archive_free(zip->archive);
    if (zip->fd > 0)
        close(zip->fd);
}

static struct zip *new_zip(lua_State *L, const struct bind_class *class, int fd) {
    struct zip *zip = bind_new_handle(L, class);
    struct stat file = {0};
    zip->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (zip->fd < 0 || fstat(fd, &file) < 0)
        bind_try(L, error_errno("cannot open the zip"));
    zip->size = file.st_size;
    return zip;
}

static int push_reader(lua_State *L, int fd) {
    struct zip *zip = new_zip(L, &reader_class, fd);
    zip->archive = archive_read_new();
    archive_read_support_format_zip_seekable(zip->archive);
    archive_read_set_seek_callback(zip->archive, seek);
    if (archive_read_open2(zip->archive, zip, NULL, read_chunk, skip, NULL) != ARCHIVE_OK) {
        struct error *error = read_failure(zip, "the zip");
        bind_close_handle(L, -1, &reader_class);
        bind_try(L, error);
    }
    return 1;
}

static int open_reader(lua_State *L) {
    return push_reader(L, bind_check_fd(L, 1));
}

static int again(lua_State *L) {
    return push_reader(L, ((struct zip *)bind_check_handle(L, 1, &reader_class))->fd);
}

static int open_writer(lua_State *L) {
    bool is_small = lua_toboolean(L, 2);
    struct zip *zip = new_zip(L, &writer_class, bind_check_fd(L, 1));
    zip->archive = archive_write_new();
    archive_write_set_format_zip(zip->archive);
    // The fastest level suits a pod's grace period, and stays under the ratio that readers refuse.
    archive_write_set_options(zip->archive,
                              is_small ? "zip:compression-level=8" : "zip:compression-level=1");
    archive_write_set_bytes_in_last_block(zip->archive, 1);
    check_written(L, zip, archive_write_open_fd(zip->archive, zip->fd) == ARCHIVE_OK);
    return 1;
}

static const luaL_Reg reader_methods[] = {{"again", again},       {"next", next_entry},
                                          {"read_all", read_all}, {"sha256", sha256},
                                          {"unpack", unpack},     {0}};
static const luaL_Reg writer_methods[] = {{"add", add}, {"finish", finish}, {0}};
static const struct bind_class reader_class = {"ZipReader", sizeof(struct zip), reader_methods,
                                               release};
static const struct bind_class writer_class = {"ZipWriter", sizeof(struct zip), writer_methods,
                                               release};

const luaL_Reg bind_zip_module[] = {{"reader", open_reader}, {"writer", open_writer}, {0}};

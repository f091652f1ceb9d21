#include "runtime/dotnet/store.h"

#include <libdeflate.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/stat.h>

#include "base/compare.h"
#include "base/memory.h"

// The cache has few and short lines. A name needs a few bytes from each of many places, and a
// process has hundreds of assemblies.
enum {
    LINE_BYTES = 512,
    LINE_COUNT = 127,
    LARGEST_UNPACKED = 32 << 20,
    MOST_UNPACKED = 256 << 20, // in all stores together
    BEST_DEFLATE_RATIO = 1032
};

static atomic_uint_least64_t unpacked_bytes;

struct store {
    struct remote cached, uncached;
    int fd;
    struct remote *memory;
    char *unpacked;
    uint64_t size;
    uint64_t held[LINE_COUNT]; // the number of the line in each place, plus 1
    char (*lines)[LINE_BYTES];
};

// Gives zeros after the end of a file, so that caches can read it in whole lines or pages.
static bool read_uncached(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    const struct store *store = (void *)((char *)remote - offsetof(struct store, uncached));
    if (store->memory)
        return remote_read(store->memory, address, bytes, size);
    if (address > store->size)
        return false;
    size_t present = lesser(size, store->size - address);
    memset((char *)bytes + present, 0, size - present);
    if (!store->unpacked)
        return pread(store->fd, bytes, present, (off_t)address) == (ssize_t)present;
    memcpy(bytes, store->unpacked + address, present);
    return true;
}

static bool read_cached(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    struct store *store = (struct store *)remote;
    if (size > LINE_BYTES)
        return read_uncached(&store->uncached, address, bytes, size);
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t number = (address + done) / LINE_BYTES, offset = (address + done) % LINE_BYTES;
        size_t place = number % LINE_COUNT;
        if (store->held[place] != number + 1) {
            store->held[place] = 0;
            if (!read_uncached(&store->uncached, number * LINE_BYTES, store->lines[place],
                               LINE_BYTES))
                return false;
            store->held[place] = number + 1;
        }
        part = lesser(size - done, LINE_BYTES - offset);
        memcpy((char *)bytes + done, store->lines[place] + offset, part);
    }
    return true;
}

static struct store *new_store(int fd, uint64_t size) {
    struct store *store = xcalloc(1, sizeof *store);
    *store = (struct store){.cached = {read_cached},
                            .uncached = {read_uncached},
                            .fd = fd,
                            .size = size,
                            .lines = xreallocarray(NULL, LINE_COUNT, LINE_BYTES)};
    return store;
}

struct store *store_of_file(int fd) {
    struct stat status;
    bool is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    return new_store(fd, is_file ? (uint64_t)status.st_size : 0);
}

struct store *store_of_memory(struct remote *memory) {
    struct store *store = new_store(-1, INT64_MAX);
    store->memory = memory;
    return store;
}

struct store *store_of_deflated(struct region packed, uint64_t size) {
    size_t packed_size = packed.left;
    if (size > LARGEST_UNPACKED || packed_size > LARGEST_UNPACKED ||
        size > packed_size * BEST_DEFLATE_RATIO)
        return NULL;
    if (atomic_fetch_add(&unpacked_bytes, size) + size > MOST_UNPACKED) {
        atomic_fetch_sub(&unpacked_bytes, size);
        return NULL;
    }
    SCOPED_FREE char *input = xreallocarray(NULL, packed_size + 1, 1);
    struct store *store = new_store(-1, size);
    store->unpacked = xreallocarray(NULL, size + 1, 1);
    struct libdeflate_decompressor *unpacker = libdeflate_alloc_decompressor();
    bool is_whole = unpacker && region_read(&packed, input, packed_size) &&
                    libdeflate_deflate_decompress(unpacker, input, packed_size, store->unpacked,
                                                  size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(unpacker);
    if (is_whole)
        return store;
    store_free(store);
    return NULL;
}

void store_free(struct store *store) {
    if (!store)
        return;
    release_fd(&store->fd);
    if (store->unpacked)
        atomic_fetch_sub(&unpacked_bytes, store->size);
    free(store->unpacked);
    free(store->lines);
    free(store);
}

struct region store_all(struct store *store) {
    return store ? (struct region){&store->cached, 0, store->size, false} : NO_REGION;
}

struct region store_uncached(struct region region) {
    if (!region.failed)
        region.bytes = &((struct store *)region.bytes)->uncached;
    return region;
}

// Read-only access to the memory of another process, live or recorded. The process is never
// stopped, so what is read may change or vanish at any moment.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/id_map.h"

struct remote {
    // Fills all of `bytes` or returns false. Implementations embed this struct as their first
    // member.
    bool (*read)(struct remote *remote, uint64_t address, void *bytes, size_t size);
};

static inline bool remote_read(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    return size <= UINT64_MAX - address && remote->read(remote, address, bytes, size);
}

// An unsigned little-endian integer of up to 8 bytes.
bool remote_read_integer(struct remote *remote, uint64_t address, size_t size, uint64_t *value);

static inline bool remote_read_pointer(struct remote *remote, uint64_t address, uint64_t *value) {
    return remote_read(remote, address, value, sizeof *value);
}

// A C string; false when it does not fit in `capacity` bytes with its NUL.
bool remote_read_text(struct remote *remote, uint64_t address, char *text, size_t capacity);

// A live process.
struct remote_process {
    struct remote remote;
    pid_t pid;
    int memory_file; // -1 while process_vm_readv serves
};

// Fails where the caller may not read the process. It can be closed all the same.
MUST_CHECK struct error *remote_process_open(struct remote_process *process, pid_t pid);
void remote_process_close(struct remote_process *process);

// Reads each page of `source` once: for many small reads of memory that does not change.
struct remote_cache {
    struct remote remote;
    struct remote *source;
    struct id_map pages;
    const char *last_page; // the next read is most often in it too
    uint64_t last_number;
    size_t size;       // in bytes
    size_t byte_limit; // reads that need more than this fail
};

struct remote_cache remote_cache_new(struct remote *source, size_t byte_limit);
// Empties the cache, which can be used again.
void remote_cache_free(struct remote_cache *cache);

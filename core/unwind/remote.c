#include "unwind/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#include "base/memory.h"

// No architecture has smaller pages, so each of these is wholly mapped or wholly not. Reading less
// at a time costs more in system calls than it saves in copying.
enum {
    PAGE_BYTES = 4096
};

static size_t within_page(uint64_t address, size_t size) {
    size_t rest = PAGE_BYTES - address % PAGE_BYTES;
    return size < rest ? size : rest;
}

bool remote_read_integer(struct remote *remote, uint64_t address, size_t size, uint64_t *value) {
    *value = 0;
    return size <= sizeof *value && remote_read(remote, address, value, size);
}

bool remote_read_text(struct remote *remote, uint64_t address, char *text, size_t capacity) {
    for (size_t done = 0; done < capacity;) {
        size_t size = within_page(address + done, capacity - done);
        if (!remote_read(remote, address + done, text + done, size))
            return false;
        if (memchr(text + done, '\0', size))
            return true;
        done += size;
    }
    return false;
}

static bool read_by_system_call(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    const struct remote_process *process = (struct remote_process *)remote;
    struct iovec here = {bytes, size};
    struct iovec there = {(void *)(uintptr_t)address, size}; // NOLINT(performance-no-int-to-ptr)
    return process_vm_readv(process->pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

static bool read_by_file(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    const struct remote_process *process = (struct remote_process *)remote;
    return address <= INT64_MAX &&
           pread(process->memory_file, bytes, size, (off_t)address) == (ssize_t)size;
}

struct error *remote_process_open(struct remote_process *process, pid_t pid) {
    *process = (struct remote_process){{read_by_system_call}, pid, -1};
    char byte;
    if (remote_read(&process->remote, 0, &byte, 1) || errno == EFAULT)
        return NULL;

    // Seccomp profiles often forbid the system call and leave the file alone.
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    process->memory_file = open(path, O_RDONLY | O_CLOEXEC);
    if (process->memory_file < 0)
        return error_errno("cannot read the memory of process %d", pid);
    process->remote.read = read_by_file;
    return NULL;
}

void remote_process_close(struct remote_process *process) {
    release_fd(&process->memory_file);
}

static const char *cached_page(struct remote_cache *cache, uint64_t number) {
    if (cache->last_page && cache->last_number == number)
        return cache->last_page;
    char *page = id_map_get_pointer(&cache->pages, number);
    if (!page) {
        if (cache->size >= cache->byte_limit)
            return NULL;
        page = xreallocarray(NULL, 1, PAGE_BYTES);
        if (!remote_read(cache->source, number * PAGE_BYTES, page, PAGE_BYTES)) {
            free(page);
            return NULL;
        }
        id_map_set_pointer(&cache->pages, number, page);
        cache->size += PAGE_BYTES;
    }
    cache->last_number = number;
    return cache->last_page = page;
}

static bool read_by_cache(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        uint64_t at = address + done;
        const char *page = cached_page((struct remote_cache *)remote, at / PAGE_BYTES);
        if (!page)
            return false;
        size_t part = within_page(at, size - done);
        memcpy((char *)bytes + done, page + at % PAGE_BYTES, part);
        done += part;
    }
    return true;
}

struct remote_cache remote_cache_new(struct remote *source, size_t byte_limit) {
    return (struct remote_cache){
        .remote = {read_by_cache}, .source = source, .byte_limit = byte_limit};
}

void remote_cache_free(struct remote_cache *cache) {
    id_map_each (slot, &cache->pages)
        free(slot->pointer);
    id_map_free(&cache->pages);
    cache->last_page = NULL;
    cache->size = 0;
}

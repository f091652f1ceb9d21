#include "source/rings.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/memory.h"
#include "source/event.h"

enum {
    RECORD_SIZE_LIMIT = 65536,
    SMALLEST_RING = 2 * RECORD_SIZE_LIMIT,
    // Where RINGS_REQUIRED_FIELDS put the time.
    SAMPLE_TIME_OFFSET = 32,
    TRAILER_TIME_FROM_END = 24,
};

struct raw_sample {
    struct perf_event_header header;
    uint64_t id, ip;
    uint32_t pid, tid;
    uint64_t time, cpu;
    uint32_t size;
    uint8_t bytes[];
};

#define NO_RECORD UINT64_MAX

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

// The list reads like "0-3,6". Without sysfs, every configured CPU is tried.
static void list_cpus(struct rings *rings) {
    SCOPED(buffer_free) struct buffer list = {0};
    error_free(io_read_file(AT_FDCWD, "/sys/devices/system/cpu/online", 65536, &list));
    if (!list.size)
        buffer_printf(&list, "0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
    char *at = buffer_text(&list);
    do {
        long first = strtol(at, &at, 10);
        long last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (long cpu = first; cpu <= last; cpu++)
            vector_push(&rings->all, (struct ring){.cpu = (int)cpu, .fd = -1});
    } while (*at++ == ',');
}

static void unmap_all(struct rings *rings) {
    vector_each (ring, &rings->all) {
        if (ring->control)
            munmap(ring->control, page_size() + rings->size);
        ring->control = NULL;
        release_fd(&ring->fd);
    }
}

static struct error *map_all(struct rings *rings) {
    struct perf_event_attr dummy = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = 1,
        .exclude_kernel = 1,
        .watermark = 1,
        .wakeup_watermark = (uint32_t)(rings->size / 4),
    };
    vector_each (ring, &rings->all) {
        ring->fd = event_open(&dummy, 0, ring->cpu, 0);
        if (ring->fd < 0)
            return error_errno("perf_event_open");
        void *memory =
            mmap(NULL, page_size() + rings->size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
        if (memory == MAP_FAILED && (errno == EPERM || errno == ENOMEM))
            return error_new("locked-memory", "cannot lock %zu KiB for each of %zu CPUs",
                             rings->size / 1024, rings->all.count);
        if (memory == MAP_FAILED)
            return error_errno("cannot map a sample buffer");
        ring->control = memory;
    }
    return NULL;
}

struct error *rings_open(struct rings *rings, size_t wanted, size_t cap) {
    *rings = (struct rings){.size = SMALLEST_RING, .joined = xcalloc(1, RECORD_SIZE_LIMIT)};
    list_cpus(rings);
    if (rings->size * rings->all.count > cap)
        return error_new("ring-memory", "%zu CPUs need at least %zu KiB of sample buffers",
                         rings->all.count, rings->size * rings->all.count / 1024);
    while (rings->size < wanted && rings->size * 2 * rings->all.count <= cap)
        rings->size *= 2;

    for (struct error *error; (error = map_all(rings)); rings->size /= 2) {
        if (strcmp(error->code, "locked-memory") != 0 || rings->size == SMALLEST_RING)
            return error;
        error_free(error);
        unmap_all(rings);
        rings->hit_lock_limit = true;
    }
    return NULL;
}

void rings_close(struct rings *rings) {
    unmap_all(rings);
    vector_free(&rings->all);
    vector_free(&rings->polled);
    free(rings->joined);
    rings->joined = NULL;
}

void rings_wait(struct rings *rings, int wake_fd, uint64_t nanoseconds) {
    rings->polled.count = 0;
    vector_push(&rings->polled, (struct pollfd){.fd = wake_fd, .events = POLLIN});
    vector_each (ring, &rings->all)
        vector_push(&rings->polled, (struct pollfd){.fd = ring->fd, .events = POLLIN});
    struct timespec timeout = {(time_t)(nanoseconds / NS_PER_SECOND),
                               (long)(nanoseconds % NS_PER_SECOND)};
    ppoll(rings->polled.items, rings->polled.count, &timeout, NULL);
}

static const void *at_position(const struct rings *rings, const struct ring *ring,
                               uint64_t position) {
    return (const char *)ring->control + ring->control->data_offset +
           (position & (rings->size - 1));
}

static void peek_time(const struct rings *rings, struct ring *ring) {
    ring->next_time = NO_RECORD;
    if (ring->tail == ring->head)
        return;
    const struct perf_event_header *header = at_position(rings, ring, ring->tail);
    uint64_t offset = header->type == PERF_RECORD_SAMPLE
                          ? SAMPLE_TIME_OFFSET
                          : (uint64_t)header->size - TRAILER_TIME_FROM_END;
    ring->next_time = *(const uint64_t *)at_position(rings, ring, ring->tail + offset);
}

static void deliver_next(struct rings *rings, struct ring *ring, const struct perf_event_attr *attr,
                         struct record_sink sink) {
    const void *bytes = at_position(rings, ring, ring->tail);
    size_t size = ((const struct perf_event_header *)bytes)->size;
    size_t before_end = rings->size - (ring->tail & (rings->size - 1));
    if (size > before_end) {
        memcpy(rings->joined, bytes, before_end);
        memcpy((char *)rings->joined + before_end, at_position(rings, ring, 0), size - before_end);
        bytes = rings->joined;
    }
    const struct raw_sample *raw = bytes;
    struct record record;
    if (raw->header.type == PERF_RECORD_SAMPLE && raw->id == ring->raw_id)
        rings->raw_sink.add(rings->raw_sink.context, ring->cpu, raw->tid,
                            cursor_over(raw->bytes, size - offsetof(struct raw_sample, bytes)));
    else if (record_decode(attr, bytes, size, &record))
        sink.add(sink.context, &record);
    ring->tail += size;
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
    peek_time(rings, ring);
}

void rings_drain(struct rings *rings, const struct perf_event_attr *attr, uint64_t horizon,
                 struct record_sink sink) {
    vector_each (ring, &rings->all) {
        ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
        peek_time(rings, ring);
    }
    for (;;) {
        struct ring *oldest = NULL;
        vector_each (ring, &rings->all)
            if (!oldest || ring->next_time < oldest->next_time)
                oldest = ring;
        if (!oldest || oldest->next_time == NO_RECORD || oldest->next_time > horizon)
            return;
        deliver_next(rings, oldest, attr, sink);
    }
}

#include "perf/record.h"

#include <limits.h>
#include <sys/mman.h>

static void put_u64(struct buffer *out, uint64_t value) {
    buffer_append(out, &value, sizeof value);
}

static void put_pair(struct buffer *out, uint32_t first, uint32_t second) {
    put_u64(out, (uint64_t)second << 32 | first);
}

static void put_string(struct buffer *out, const char *text) {
    static const char zeros[8];
    size_t length = strnlen(text, PATH_MAX - 1);
    buffer_append(out, text, length);
    buffer_append(out, zeros, sizeof zeros - length % sizeof zeros);
}

static void put_origin(struct buffer *out, const struct record *record) {
    put_pair(out, record->pid, record->tid);
    put_u64(out, record->time);
    put_pair(out, record->cpu, 0);
}

static void put_mmap(struct buffer *out, const struct record *record) {
    const struct mmap_record *mmap = &record->mmap;
    put_pair(out, record->pid, record->tid);
    put_u64(out, mmap->start);
    put_u64(out, mmap->length);
    put_u64(out, mmap->offset);
    if (mmap->build_id_size) {
        uint8_t identity[4 + RECORD_BUILD_ID_LIMIT] = {(uint8_t)mmap->build_id_size};
        memcpy(identity + 4, mmap->build_id, mmap->build_id_size);
        buffer_append(out, identity, sizeof identity);
    } else {
        put_pair(out, mmap->major, mmap->minor);
        put_u64(out, mmap->inode);
        put_u64(out, 0); // inode generation
    }
    put_pair(out, PROT_READ | PROT_EXEC, MAP_PRIVATE);
    put_string(out, mmap->path);
}

void record_encode(const struct record *record, struct buffer *out) {
    size_t start = out->size;
    struct perf_event_header header = {.type = record->type, .misc = record->misc};
    buffer_append(out, &header, sizeof header);

    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        put_u64(out, record->sample.ip);
        put_origin(out, record);
        put_u64(out, record->sample.period);
        put_u64(out, record->sample.chain_length);
        buffer_append(out, record->sample.chain, record->sample.chain_length * sizeof(uint64_t));
        break;
    case PERF_RECORD_MMAP2:
        header.misc &= (uint16_t)~PERF_RECORD_MISC_MMAP_BUILD_ID;
        if (record->mmap.build_id_size)
            header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
        put_mmap(out, record);
        break;
    case PERF_RECORD_KSYMBOL:
        put_u64(out, record->mmap.start);
        put_pair(out, (uint32_t)record->mmap.length, PERF_RECORD_KSYMBOL_TYPE_UNKNOWN);
        put_string(out, record->mmap.path);
        break;
    case PERF_RECORD_COMM:
        put_pair(out, record->pid, record->tid);
        put_string(out, record->comm);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        put_pair(out, record->pid, record->parent.pid);
        put_pair(out, record->tid, record->parent.tid);
        put_u64(out, record->parent.since);
        break;
    case PERF_RECORD_LOST:
        put_u64(out, 0); // event id
        put_u64(out, record->lost);
        break;
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE:
        put_u64(out, record->time);
        put_u64(out, 0); // event id
        put_u64(out, 0); // stream id
        break;
    default:
        break;
    }
    if (record->type != PERF_RECORD_SAMPLE && record->type != RECORD_FINISHED_ROUND)
        put_origin(out, record);

    header.size = (uint16_t)(out->size - start);
    memcpy(out->bytes + start, &header, sizeof header);
}

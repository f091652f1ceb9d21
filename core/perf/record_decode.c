#include "perf/record.h"

#include "base/cursor.h"

enum {
    FIRST_RECORD_OF_PERF = 64,       // the types below are the kernel's
    MISC_DROPPED_BY_FILTER = 1 << 15 // `perf record --filter` left these samples out on purpose
};

static uint64_t optional_u64(struct cursor *cursor, uint64_t present) {
    return present ? cursor_u64(cursor) : 0;
}

static void read_task(struct cursor *cursor, struct record *record) {
    record->pid = cursor_u32(cursor);
    record->tid = cursor_u32(cursor);
}

// The run of fields that samples and the trailers of other records have in common.
static void read_origin(struct cursor *cursor, uint64_t fields, struct record *record) {
    if (fields & PERF_SAMPLE_TID)
        read_task(cursor, record);
    record->time = optional_u64(cursor, fields & PERF_SAMPLE_TIME);
    optional_u64(cursor, fields & PERF_SAMPLE_ADDR);
    if (fields & PERF_SAMPLE_ID)
        record->event_id = cursor_u64(cursor);
    optional_u64(cursor, fields & PERF_SAMPLE_STREAM_ID);
    record->cpu = (uint32_t)optional_u64(cursor, fields & PERF_SAMPLE_CPU);
}

static void skip_counters(struct cursor *cursor, uint64_t format) {
    uint64_t counters = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;
    optional_u64(cursor, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
    optional_u64(cursor, format & PERF_FORMAT_TOTAL_TIME_RUNNING);
    size_t words = 1 + (size_t)__builtin_popcountll(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
    cursor_take_array(cursor, counters, words * sizeof(uint64_t));
}

static void read_user_state(struct cursor *cursor, const struct perf_event_attr *attr,
                            struct sample_record *sample) {
    uint64_t abi = optional_u64(cursor, attr->sample_type & PERF_SAMPLE_REGS_USER);
    if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
        uint64_t count = (uint64_t)__builtin_popcountll(attr->sample_regs_user);
        const uint64_t *registers = cursor_take_array(cursor, count, sizeof(uint64_t));
        sample->registers = abi == PERF_SAMPLE_REGS_ABI_64 ? registers : NULL;
    }
    uint64_t space = optional_u64(cursor, attr->sample_type & PERF_SAMPLE_STACK_USER);
    if (space) {
        sample->stack = cursor_take(cursor, space);
        uint64_t used = cursor_u64(cursor);
        sample->stack_is_cut = used >= space;
        sample->stack_size = sample->stack_is_cut ? space : used;
    }
}

static void read_branches(struct cursor *cursor, const struct perf_event_attr *attr,
                          struct sample_record *sample) {
    sample->branch_count = cursor_u64(cursor);
    optional_u64(cursor, attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX);
    sample->branches = cursor_take_array(cursor, sample->branch_count, sizeof *sample->branches);
}

static void read_sample(struct cursor *cursor, const struct perf_event_attr *attr,
                        struct record *record) {
    struct sample_record *sample = &record->sample;
    uint64_t fields = attr->sample_type;
    record->event_id = optional_u64(cursor, fields & PERF_SAMPLE_IDENTIFIER);
    sample->ip = optional_u64(cursor, fields & PERF_SAMPLE_IP);
    read_origin(cursor, fields, record);
    uint64_t fixed_period = attr->freq ? 1 : attr->sample_period;
    sample->period = fields & PERF_SAMPLE_PERIOD ? cursor_u64(cursor) : fixed_period;
    if (fields & PERF_SAMPLE_READ)
        skip_counters(cursor, attr->read_format);
    sample->chain_length = optional_u64(cursor, fields & PERF_SAMPLE_CALLCHAIN);
    sample->chain = cursor_take_array(cursor, sample->chain_length, sizeof(uint64_t));
    if (fields & PERF_SAMPLE_RAW) {
        struct cursor raw = cursor_split(cursor, cursor_u32(cursor));
        sample->raw_word = cursor_u64(&raw);
    }
    // No sample with branches is unwound.
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        read_branches(cursor, attr, sample);
    else
        read_user_state(cursor, attr, sample);
}

// Reads the fields at the end of a record that is no sample, and takes them off `body`.
static void read_trailer(struct cursor *body, const struct perf_event_attr *attr,
                         struct record *record) {
    uint64_t fields =
        attr->sample_type & (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                             PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER);
    size_t size = (size_t)__builtin_popcountll(fields) * sizeof(uint64_t);
    if (!attr->sample_id_all || size > body->left)
        return;
    body->left -= size;
    struct cursor trailer = cursor_over(body->at + body->left, size);
    read_origin(&trailer, fields, record);
    if (fields & PERF_SAMPLE_IDENTIFIER)
        record->event_id = cursor_u64(&trailer);
}

static void read_mmap(struct cursor *cursor, struct record *record) {
    struct mmap_record *mmap = &record->mmap;
    read_task(cursor, record);
    mmap->start = cursor_u64(cursor);
    mmap->length = cursor_u64(cursor);
    mmap->offset = cursor_u64(cursor);
    if (record->type == PERF_RECORD_MMAP2) {
        struct cursor identity = cursor_split(cursor, 24);
        if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
            uint8_t size = (uint8_t)cursor_u32(&identity);
            mmap->build_id = cursor_take(&identity, size);
            mmap->build_id_size = mmap->build_id ? size : 0;
        } else {
            mmap->major = cursor_u32(&identity);
            mmap->minor = cursor_u32(&identity);
            mmap->inode = cursor_u64(&identity);
        }
        cursor_u64(cursor); // protection and flags
    }
    mmap->path = cursor_string(cursor);
    record->type = PERF_RECORD_MMAP2;
}

bool record_decode(const struct perf_event_attr *attr, const void *bytes, size_t size,
                   struct record *record) {
    struct cursor cursor = cursor_over(bytes, size);
    memset(record, 0, sizeof *record);
    record->type = cursor_u32(&cursor);
    record->misc = cursor_u16(&cursor);
    cursor_u16(&cursor);
    if (record->type != PERF_RECORD_SAMPLE && record->type < FIRST_RECORD_OF_PERF)
        read_trailer(&cursor, attr, record);

    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        read_sample(&cursor, attr, record);
        break;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        read_mmap(&cursor, record);
        break;
    case PERF_RECORD_KSYMBOL:
        record->mmap.start = cursor_u64(&cursor);
        record->mmap.length = cursor_u32(&cursor);
        cursor_u32(&cursor); // type and flags
        record->mmap.path = cursor_string(&cursor);
        break;
    case PERF_RECORD_COMM:
        read_task(&cursor, record);
        record->comm = cursor_string(&cursor);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->pid = cursor_u32(&cursor);
        record->parent.pid = cursor_u32(&cursor);
        record->tid = cursor_u32(&cursor);
        record->parent.tid = cursor_u32(&cursor);
        record->parent.since = cursor_u64(&cursor);
        break;
    case PERF_RECORD_LOST:
        record->event_id = cursor_u64(&cursor);
        record->lost = cursor_u64(&cursor);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        record->lost = record->misc & MISC_DROPPED_BY_FILTER ? 0 : cursor_u64(&cursor);
        break;
    case RECORD_CALLCHAIN_DEFERRED:
        record->deferred.cookie = cursor_u64(&cursor);
        record->deferred.chain_length = cursor_u64(&cursor);
        record->deferred.chain =
            cursor_take_array(&cursor, record->deferred.chain_length, sizeof(uint64_t));
        break;
    default:
        break;
    }
    return !cursor.failed;
}

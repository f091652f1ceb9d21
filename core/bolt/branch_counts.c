#include "bolt/branch_counts.h"

#include <string.h>

#include "base/memory.h"
#include "perf/reader.h"

enum {
    MOST_PAIRS = 3 << 20
};

static uint32_t offset_of(const struct process *process, uint64_t address) {
    const struct mapping *code = process_mapping(process, address);
    uint64_t offset = code ? address - code->start + code->offset : 0;
    return offset <= UINT32_MAX ? (uint32_t)offset : 0;
}

static void count_pair(struct id_map *pairs, uint32_t from, uint32_t to) {
    uint64_t count = id_map_get(pairs, id_pair(from, to));
    if (count || pairs->count < MOST_PAIRS)
        id_map_set(pairs, id_pair(from, to), count + 1);
}

void branch_counts_add(struct branch_counts *counts, const struct process *process,
                       const struct sample_record *sample) {
    uint32_t next_branch = 0;
    for (size_t index = 0; index < sample->branch_count; index++) {
        uint32_t from = offset_of(process, sample->branches[index].from);
        uint32_t to = offset_of(process, sample->branches[index].to);
        if (from || to)
            count_pair(&counts->taken, from, to);
        if (to && to < next_branch)
            count_pair(&counts->runs, to, next_branch);
        next_branch = from;
    }
    counts->samples += sample->branch_count && process_mapping(process, sample->ip);
}

struct replay {
    struct branch_counts *counts;
    const char *path;
    struct tasks tasks;
};

static void replay_record(void *context, const struct record *record) {
    struct replay *replay = context;
    const struct process *process = tasks_process(&replay->tasks, record->pid);
    if (record->type == PERF_RECORD_SAMPLE) {
        if (process)
            branch_counts_add(replay->counts, process, &record->sample);
    } else if (record->type != PERF_RECORD_MMAP2 || strcmp(record->mmap.path, replay->path) == 0) {
        tasks_apply(&replay->tasks, record);
    }
}

struct error *branch_counts_replay(struct branch_counts *counts, int fd, const char *path) {
    SCOPED(perf_contents_free) struct perf_contents contents = {0};
    struct replay replay = {.counts = counts, .path = path};
    struct error *error =
        perf_read(fd, true, &contents, (struct record_sink){replay_record, &replay});
    tasks_free(&replay.tasks);
    return error;
}

void branch_counts_free(struct branch_counts *counts) {
    id_map_free(&counts->taken);
    id_map_free(&counts->runs);
    counts->samples = 0;
}

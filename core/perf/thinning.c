#include "perf/thinning.h"

#include "base/memory.h"
#include "perf/journal.h"
#include "perf/reader.h"
#include "perf/tasks.h"

enum {
    MOST_HELD = 4 * 1024 * 1024
};

// Both passes number the mappings alike. One that is declared twice has one number.
struct numbering {
    uintptr_t number;
    uint64_t start, time;
    uint32_t pid;
};

struct thinning {
    struct tasks tasks; // each mapping's `image` is its number
    struct numbering numbering;
    struct id_map mappings, threads; // those that are needed
    bool needs_all_mappings;
    struct id_map held; // each process's buffer of samples that are not yet in the journal
    size_t held_size;
    struct id_map programs; // the start of each process's name, as a number
    struct id_map exited;   // threads
    struct journal journal;
    struct error *failure;
};

static uintptr_t number_mapping(struct numbering *last, const struct record *record) {
    bool is_again =
        last->pid == record->pid && last->start == record->mmap.start && last->time == record->time;
    *last =
        (struct numbering){last->number + !is_again, record->mmap.start, record->time, record->pid};
    return last->number;
}

static void need_address(struct thinning *thinning, const struct process *process,
                         uint64_t address) {
    const struct mapping *mapping = process_mapping(process, address);
    if (mapping)
        id_map_set(&thinning->mappings, (uintptr_t)mapping->image, true);
    // The callers that such an address stands for are listed only among the names.
    if (address - CALLER_RUNS_START < MADE_UP_LENGTH / 2)
        thinning->needs_all_mappings = true;
}

static void need_sample(struct thinning *thinning, const struct record *record) {
    id_map_set(&thinning->threads, record->tid, true);
    const struct process *process = tasks_process(&thinning->tasks, record->pid);
    if (!process)
        return;
    need_address(thinning, process, record->sample.ip);
    for (size_t at = 0; at < record->sample.chain_length; at++) {
        need_address(thinning, process, record->sample.chain[at]);
        need_address(thinning, process, record->sample.chain[at] - 1); // the call before it
    }
}

static void find_needs(void *context, const struct record *record) {
    struct thinning *thinning = context;
    if (record->type == PERF_RECORD_SAMPLE) {
        need_sample(thinning, record);
    } else if (record->type == PERF_RECORD_MMAP2) {
        uintptr_t number = number_mapping(&thinning->numbering, record);
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        tasks_add_mapping(&thinning->tasks, record, (void *)number);
    } else {
        if (record->type == PERF_RECORD_FORK) // A new thread has its creator's name.
            id_map_set(&thinning->threads, record->parent.tid, true);
        tasks_apply(&thinning->tasks, record);
    }
}

static bool is_needed(struct thinning *thinning, const struct record *record) {
    if (record->type == PERF_RECORD_MMAP2)
        return id_map_get(&thinning->mappings, number_mapping(&thinning->numbering, record)) ||
               thinning->needs_all_mappings || record->pid == RECORD_KERNEL_PID;
    if (record->type == PERF_RECORD_COMM)
        return record->tid == record->pid || id_map_get(&thinning->threads, record->tid);
    return record->type != RECORD_FINISHED_ROUND;
}

static void release(struct thinning *thinning, struct buffer *samples) {
    if (!samples || !samples->size)
        return;
    buffer_append(&thinning->journal.unwritten, samples->bytes, samples->size);
    thinning->held_size -= samples->size;
    buffer_free(samples);
    *samples = (struct buffer){0};
}

static int compare_keys(const void *left, const void *right) {
    return COMPARE(((const struct id_map_slot *)left)->key,
                   ((const struct id_map_slot *)right)->key);
}

// Writes the held records, with processes of the same name next to each other. perf sorts the
// records of one flush by time again.
static struct error *flush(struct thinning *thinning) {
    VECTOR(struct id_map_slot) by_program = {0};
    id_map_each (slot, &thinning->held)
        vector_push(&by_program,
                    (struct id_map_slot){.key = id_map_get(&thinning->programs, slot->key),
                                         .pointer = slot->pointer});
    vector_sort(&by_program, compare_keys);
    vector_each (slot, &by_program)
        release(thinning, slot->pointer);
    vector_free(&by_program);
    return journal_flush(&thinning->journal);
}

static void hold(struct thinning *thinning, const struct record *record) {
    struct buffer *samples = id_map_get_pointer(&thinning->held, record->pid);
    if (!samples) {
        samples = xcalloc(1, sizeof *samples);
        id_map_set_pointer(&thinning->held, record->pid, samples);
    }
    size_t before = samples->size;
    record_encode(record, samples);
    thinning->held_size += samples->size - before;
}

// The records of one process keep their order. A thread that has exited is soon forgotten by
// readers, so its last samples cannot wait.
static void copy_needed(void *context, const struct record *record) {
    struct thinning *thinning = context;
    if (thinning->failure || !is_needed(thinning, record))
        return;
    if (record->type == PERF_RECORD_COMM && record->tid == record->pid) {
        uint64_t program = 0;
        memcpy(&program, record->comm, strnlen(record->comm, sizeof program));
        id_map_set(&thinning->programs, record->pid, program);
    }
    if (record->type == PERF_RECORD_EXIT)
        id_map_set(&thinning->exited, record->tid, true);
    if (record->type == PERF_RECORD_SAMPLE && record->tid != RECORD_GONE_TID &&
        !id_map_get(&thinning->exited, record->tid)) {
        hold(thinning, record);
    } else {
        release(thinning, id_map_get_pointer(&thinning->held, record->pid));
        journal_add(&thinning->journal, record);
    }
    if (thinning->held_size + thinning->journal.unwritten.size >= MOST_HELD)
        thinning->failure = flush(thinning);
}

static struct error *thin(struct thinning *thinning, int to, int from) {
    SCOPED(perf_contents_free) struct perf_contents first = {0};
    SCOPED(perf_contents_free) struct perf_contents second = {0};
    TRY(perf_read(from, false, &first, (struct record_sink){find_needs, thinning}));
    if (!first.events.count)
        return error_new("malformed", "perf.data has no event");
    TRY(journal_start(&thinning->journal, to, &first.events.items[0].attr));
    thinning->numbering = (struct numbering){0};
    TRY(perf_read(from, false, &second, (struct record_sink){copy_needed, thinning}));
    return thinning->failure ? NULL : flush(thinning);
}

struct error *journal_thin(int to, int from) {
    struct thinning thinning = {0};
    struct error *error = thin(&thinning, to, from);
    tasks_free(&thinning.tasks);
    id_map_free(&thinning.mappings);
    id_map_free(&thinning.threads);
    id_map_free(&thinning.exited);
    id_map_free(&thinning.programs);
    id_map_each (slot, &thinning.held) {
        buffer_free(slot->pointer);
        free(slot->pointer);
    }
    id_map_free(&thinning.held);
    journal_free(&thinning.journal);
    if (!thinning.failure)
        return error;
    error_free(error);
    return thinning.failure;
}

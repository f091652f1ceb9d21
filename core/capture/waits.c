#include "capture/waits.h"

#include "base/memory.h"
#include "capture/stack_copies.h"
#include "capture/thread_names.h"
#include "linux/proc_scan.h"

static const char no_stack[] = "[no stack]";

struct wait {
    uint32_t pid, cpu;
    bool is_open;
    uint64_t since;
    VECTOR(uint64_t) chain; // empty when the stack is unknown
};

static void wait_free(struct wait *wait) {
    if (wait)
        vector_free(&wait->chain);
    free(wait);
}

void waits_free(struct waits *waits) {
    id_map_each (slot, &waits->threads)
        wait_free(slot->pointer);
    id_map_free(&waits->threads);
}

// NULL for a neighbour, and for a thread that leaves the CPU for good.
static struct wait *wait_of(struct waits *waits, uint32_t pid, uint32_t tid) {
    const struct thread *thread = tasks_thread(&waits->tracker->tasks, tid);
    if (!thread || thread->exited || thread->pid != pid)
        return NULL;
    struct wait *wait = id_map_get_pointer(&waits->threads, tid);
    if (!wait) {
        wait = xcalloc(1, sizeof *wait);
        id_map_set_pointer(&waits->threads, tid, wait);
    }
    wait->pid = pid;
    return wait;
}

void waits_find_blocked(struct waits *waits) {
    id_map_each (slot, &waits->tracker->tasks.threads) {
        const struct thread *thread = slot->pointer;
        struct wait *wait = wait_of(waits, thread->pid, thread->tid);
        if (wait)
            wait->is_open = proc_thread_is_blocked(thread->pid, thread->tid);
    }
}

static void copy_chain(struct wait *wait, const struct chain *chain) {
    wait->chain.count = 0;
    vector_each (entry, &chain->entries)
        vector_push(&wait->chain, *entry);
}

void waits_keep_stack(struct waits *waits, const struct record *sample) {
    struct wait *wait = wait_of(waits, sample->pid, sample->tid);
    if (!wait)
        return;
    // If one is open, the record of its end was lost, and its length with it.
    wait->is_open = false;
    copy_chain(wait, waits->chain);
}

static void report(struct waits *waits, uint32_t tid, struct wait *wait, uint64_t end) {
    uint64_t since = wait->since > waits->start ? wait->since : waits->start;
    struct record record = {.type = PERF_RECORD_SAMPLE,
                            .misc = PERF_RECORD_MISC_USER,
                            .pid = wait->pid,
                            .tid = tid,
                            .cpu = wait->cpu,
                            .time = end};
    struct process *process = end > since ? tracker_sampled_process(waits->tracker, &record) : NULL;
    if (!process)
        return;
    // A chain starts with a mark.
    if (wait->chain.count < 2) {
        chain_begin(waits->chain, process, &record);
        chain_end(waits->chain, false, no_stack);
        copy_chain(wait, waits->chain);
    }
    thread_names_update(waits->tracker, stack_copies_java_threads(process), &record);
    if (wait->chain.items[0] == (uint64_t)PERF_CONTEXT_KERNEL)
        record.misc = PERF_RECORD_MISC_KERNEL;
    record.sample = (struct sample_record){.ip = wait->chain.items[1],
                                           .period = end - since,
                                           .chain = wait->chain.items,
                                           .chain_length = wait->chain.count};
    waits->sink.add(waits->sink.context, &record);
}

static void end_wait(struct waits *waits, uint32_t tid, struct wait *wait, uint64_t time) {
    if (wait->is_open)
        report(waits, tid, wait, time);
    wait->is_open = false;
    wait->chain.count = 0;
}

void waits_observe(struct waits *waits, const struct record *record) {
    if (record->type == PERF_RECORD_EXIT) {
        wait_free(id_map_get_pointer(&waits->threads, record->tid));
        id_map_set_pointer(&waits->threads, record->tid, NULL);
        return;
    }
    struct wait *wait = wait_of(waits, record->pid, record->tid);
    if (!wait)
        return;
    if (!(record->misc & PERF_RECORD_MISC_SWITCH_OUT)) {
        end_wait(waits, record->tid, wait, record->time);
        return;
    }
    if (wait->is_open) // records were lost, so the stack is that of an earlier wait
        wait->chain.count = 0;
    wait->is_open = !(record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
    wait->since = record->time;
    wait->cpu = record->cpu;
}

void waits_end_all(struct waits *waits, uint64_t time) {
    id_map_each (slot, &waits->threads)
        end_wait(waits, (uint32_t)slot->key, slot->pointer, time);
    waits_free(waits);
}

#include "capture/waits.h"

#include "base/memory.h"
#include "linux/proc_scan.h"

static const struct sampled_stack NO_STACK = {.ending = "[no stack]"};

// The stack is named only when the wait is reported, which may be in a later segment.
struct wait {
    uint32_t pid, cpu;
    bool is_open;
    uint64_t since;
    uint64_t state_serial; // of the process's state, which owns the stack's labels; 0 for no stack
    struct sampled_stack stack;
    VECTOR(uint64_t) kernel;
    VECTOR(struct walked_frame) frames;
};

static void wait_free(struct wait *wait) {
    if (!wait)
        return;
    vector_free(&wait->kernel);
    vector_free(&wait->frames);
    free(wait);
}

void waits_free(struct waits *waits) {
    id_map_each (slot, &waits->threads)
        wait_free(slot->pointer);
    id_map_free(&waits->threads);
}

// NULL for a neighbour, and for a thread that leaves the CPU for good.
static struct wait *wait_of(struct waits *waits, uint32_t pid, uint32_t tid) {
    const struct thread *thread = tasks_thread(waits->tasks, tid);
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
    id_map_each (slot, &waits->tasks->threads) {
        const struct thread *thread = slot->pointer;
        struct wait *wait = wait_of(waits, thread->pid, thread->tid);
        if (wait)
            wait->is_open = proc_thread_is_blocked(thread->pid, thread->tid);
    }
}

void waits_keep_stack(struct waits *waits, struct process *process, uint32_t tid,
                      const struct sampled_stack *stack) {
    struct wait *wait = wait_of(waits, process->pid, tid);
    if (!wait)
        return;
    // If one is open, the record of its end was lost, and its length with it.
    wait->is_open = false;
    wait->kernel.count = wait->frames.count = 0;
    for (size_t index = 0; index < stack->kernel_count; index++)
        vector_push(&wait->kernel, stack->kernel[index]);
    for (size_t index = 0; index < stack->frame_count; index++)
        vector_push(&wait->frames, stack->frames[index]);
    wait->stack = *stack;
    wait->stack.kernel = wait->kernel.items;
    wait->stack.frames = wait->frames.items;
    wait->state_serial =
        stack->kernel_count + stack->frame_count ? process_state(process)->serial : 0;
}

static void report(struct waits *waits, uint32_t tid, const struct wait *wait, uint64_t end) {
    uint64_t since = wait->since > waits->start ? wait->since : waits->start;
    struct process *process = tasks_process(waits->tasks, wait->pid);
    if (!wait->is_open || end <= since || !process)
        return;
    struct record sample = {.type = PERF_RECORD_SAMPLE,
                            .pid = wait->pid,
                            .tid = tid,
                            .cpu = wait->cpu,
                            .time = end,
                            .sample.period = end - since};
    bool has_stack = wait->state_serial == process_state(process)->serial;
    waits->report(waits->context, &sample, has_stack ? &wait->stack : &NO_STACK);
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
        report(waits, record->tid, wait, record->time);
        wait->is_open = false;
        wait->state_serial = 0;
        return;
    }
    if (wait->is_open) // records were lost, so the stack is that of an earlier wait
        wait->state_serial = 0;
    wait->is_open = !(record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
    wait->since = record->time;
    wait->cpu = record->cpu;
}

void waits_cut(struct waits *waits, uint64_t time) {
    id_map_each (slot, &waits->threads)
        report(waits, (uint32_t)slot->key, slot->pointer, time);
    waits->start = time;
}

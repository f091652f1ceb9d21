#include "perf/tasks.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

// A thread is still sampled for a while after its EXIT record, as the kernel tears it down.
#define AFTERLIFE (5 * NS_PER_SECOND)

struct process *tasks_process(const struct tasks *tasks, uint32_t pid) {
    return id_map_get_pointer(&tasks->processes, pid);
}

struct thread *tasks_thread(const struct tasks *tasks, uint32_t tid) {
    return id_map_get_pointer(&tasks->threads, tid);
}

struct process *tasks_add_process(struct tasks *tasks, uint32_t pid) {
    struct process *process = tasks_process(tasks, pid);
    if (!process) {
        process = xcalloc(1, sizeof *process);
        process->pid = pid;
        id_map_set_pointer(&tasks->processes, pid, process);
    }
    return process;
}

static void start_afresh(struct tasks *tasks, struct process *process, uint64_t time) {
    if (process->state)
        tasks->release_state(process->state);
    process->state = NULL;
    process->since = time;
    process->runtimes = 0;
    memset(process->ancestors, 0, sizeof process->ancestors);
    mappings_free(&process->mappings);
}

void tasks_remove_process(struct tasks *tasks, uint32_t pid) {
    struct process *process = tasks_process(tasks, pid);
    if (!process)
        return;
    start_afresh(tasks, process, 0);
    id_map_set_pointer(&tasks->processes, pid, NULL);
    free(process);
}

// 0 is for a thread that runs.
static void set_exit_time(struct tasks *tasks, struct thread *thread, uint64_t time) {
    struct process *process = tasks_process(tasks, thread->pid);
    if (thread->exited && !time) {
        tasks->running_threads++;
        process->running_threads++;
    } else if (time && !thread->exited) {
        tasks->running_threads--;
        if (process && process->running_threads)
            process->running_threads--;
    }
    thread->exited = time;
}

static void remove_thread(struct tasks *tasks, struct thread *thread) {
    set_exit_time(tasks, thread, UINT64_MAX);
    struct process *process = tasks_process(tasks, thread->pid);
    if (process && process->thread_count && --process->thread_count == 0)
        tasks_remove_process(tasks, process->pid);
    id_map_set_pointer(&tasks->threads, thread->tid, NULL);
    free(thread);
}

static struct thread *add_thread(struct tasks *tasks, uint32_t pid, uint32_t tid) {
    struct thread *thread = tasks_thread(tasks, tid);
    if (thread && thread->pid == pid && tasks_process(tasks, pid)) {
        set_exit_time(tasks, thread, 0);
        return thread;
    }
    if (thread)
        remove_thread(tasks, thread);
    thread = xcalloc(1, sizeof *thread);
    *thread = (struct thread){.pid = pid, .tid = tid, .exited = UINT64_MAX};
    id_map_set_pointer(&tasks->threads, tid, thread);
    tasks_add_process(tasks, pid)->thread_count++;
    set_exit_time(tasks, thread, 0);
    return thread;
}

static void forget_old_exits(struct tasks *tasks, uint64_t now) {
    for (; tasks->forgotten_exits < tasks->exits.count; tasks->forgotten_exits++) {
        struct thread_exit exit = tasks->exits.items[tasks->forgotten_exits];
        if (now < exit.time || now - exit.time < AFTERLIFE)
            break;
        struct thread *thread = tasks_thread(tasks, exit.tid);
        if (thread && thread->exited == exit.time)
            remove_thread(tasks, thread);
    }
    if (tasks->forgotten_exits > tasks->exits.count / 2) {
        tasks->exits.count -= tasks->forgotten_exits;
        memmove(tasks->exits.items, tasks->exits.items + tasks->forgotten_exits,
                tasks->exits.count * sizeof *tasks->exits.items);
        tasks->forgotten_exits = 0;
    }
}

bool mapping_path_is_anonymous(const char *path) {
    return !*path || strcmp(path, RECORD_ANONYMOUS_PATH) == 0 ||
           (path[0] == '[' && !text_starts_with(path, "[vdso") &&
            !text_starts_with(path, "[kernel"));
}

void tasks_add_mapping(struct tasks *tasks, const struct record *record, void *image) {
    const struct mmap_record *mmap = &record->mmap;
    uint64_t end = mmap->start + mmap->length;
    if (end <= mmap->start || (record->misc & PERF_RECORD_MISC_MMAP_DATA))
        return;
    struct process *process = tasks_add_process(tasks, record->pid);
    process->generation++;

    // The journal declares a file that holds no ELF a second time, as anonymous, so that perf
    // looks in the perf map. Its path is still the best label for code with no name.
    bool anonymous = mapping_path_is_anonymous(mmap->path);
    const struct mapping *same = process_mapping(process, mmap->start);
    bool is_again = anonymous && same && same->since == record->time &&
                    same->start == mmap->start && same->end == end;
    mappings_insert(&process->mappings,
                    (struct mapping){
                        .start = mmap->start,
                        .end = end,
                        .offset = mmap->offset,
                        .since = record->time,
                        .path = is_again ? same->path : interner_keep(&tasks->texts, mmap->path),
                        .is_elf = !anonymous,
                        .image = image,
                    });
}

static void inherit_code(struct process *child, uint32_t parent_pid, const struct process *parent) {
    child->ancestors[0] = (struct ancestor){.pid = parent_pid, .fork = child->since};
    // By now the parent of a restated child may have called exec.
    if (!parent || parent->since > child->since)
        return;
    child->ancestors[0].since = parent->since;
    memcpy(child->ancestors + 1, parent->ancestors,
           (ANCESTORS_KEPT - 1) * sizeof *child->ancestors);
}

static void apply_fork(struct tasks *tasks, const struct record *record) {
    const struct thread *creator = tasks_thread(tasks, record->parent.tid);
    const char *name = creator ? creator->name : NULL;
    struct thread_naming naming = {.kernel_name = creator ? creator->naming.kernel_name : NULL};
    struct thread *thread = add_thread(tasks, record->pid, record->tid);
    thread->name = name;
    thread->naming = naming;
    if (!record_is_new_process(record))
        return;
    struct process *child = tasks_add_process(tasks, record->pid);
    const struct process *parent = tasks_process(tasks, record->parent.pid);
    // Such a record is made up for a process that was running already, whose mappings follow. perf
    // gives it no time, and makes one whether or not the process has called exec since.
    bool is_restated = record->misc & PERF_RECORD_MISC_FORK_EXEC;
    start_afresh(tasks, child, is_restated && record->time ? record->parent.since : record->time);
    if (!is_restated || record->time)
        inherit_code(child, record->parent.pid, parent);
    if (!parent || is_restated)
        return;
    mappings_share(&child->mappings, &parent->mappings);
    child->container = parent->container;
    child->runtimes = parent->runtimes;
}

static void apply_name(struct tasks *tasks, const struct record *record) {
    struct thread *thread = add_thread(tasks, record->pid, record->tid);
    thread->name = interner_keep(&tasks->texts, record->comm);
    thread->naming =
        (struct thread_naming){.renamed = record->time, .renames = thread->naming.renames + 1};
}

static void end_thread(struct tasks *tasks, struct thread *thread, uint64_t time) {
    if (!thread || !time)
        return;
    set_exit_time(tasks, thread, time);
    vector_push(&tasks->exits, (struct thread_exit){thread->tid, time});
}

void tasks_end_threads(struct tasks *tasks, const struct process *process, uint64_t time) {
    if (!process->running_threads)
        return;
    id_map_each (slot, &tasks->threads) {
        struct thread *thread = slot->pointer;
        if (thread->pid == process->pid && !thread->exited)
            end_thread(tasks, thread, time);
    }
}

// A thread that calls exec takes the id of the first, and no record says that its own has ended.
static void apply_exec(struct tasks *tasks, const struct record *record) {
    struct process *process = tasks_add_process(tasks, record->pid);
    if (process->running_threads > 1) {
        tasks_end_threads(tasks, process, record->time);
        add_thread(tasks, record->pid, record->tid);
    }
    start_afresh(tasks, process, record->time);
}

void tasks_apply(struct tasks *tasks, const struct record *record) {
    switch (record->type) {
    case PERF_RECORD_MMAP2:
        tasks_add_mapping(tasks, record, NULL);
        break;
    case PERF_RECORD_COMM:
        apply_name(tasks, record);
        if (record_is_exec(record))
            apply_exec(tasks, record);
        break;
    case PERF_RECORD_FORK:
        apply_fork(tasks, record);
        break;
    case PERF_RECORD_EXIT:
        end_thread(tasks, tasks_thread(tasks, record->tid), record->time);
        forget_old_exits(tasks, record->time);
        break;
    default:
        break;
    }
}

static void keep_text(struct interner *kept, const char **text) {
    if (*text)
        *text = interner_keep(kept, *text);
}

void tasks_evict(struct tasks *tasks, uint64_t now) {
    forget_old_exits(tasks, now);
    struct interner kept = {0};
    VECTOR(uint32_t) threadless = {0};
    id_map_each (slot, &tasks->processes) {
        struct process *process = slot->pointer;
        keep_text(&kept, &process->container);
        mappings_each(mapping, &process->mappings) keep_text(&kept, &mapping->path);
        if (!process->thread_count)
            vector_push(&threadless, process->pid);
    }
    vector_each (pid, &threadless)
        tasks_remove_process(tasks, *pid);
    vector_free(&threadless);
    id_map_each (slot, &tasks->threads) {
        struct thread *thread = slot->pointer;
        keep_text(&kept, &thread->name);
        keep_text(&kept, &thread->naming.kernel_name);
    }
    interner_free(&tasks->texts);
    tasks->texts = kept;
}

void tasks_free(struct tasks *tasks) {
    id_map_each (slot, &tasks->processes) {
        start_afresh(tasks, slot->pointer, 0);
        free(slot->pointer);
    }
    id_map_each (slot, &tasks->threads)
        free(slot->pointer);
    id_map_free(&tasks->processes);
    id_map_free(&tasks->threads);
    vector_free(&tasks->exits);
    interner_free(&tasks->texts);
}

#include "capture/tracker.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "base/memory.h"
#include "capture/chain.h"
#include "capture/moved_text.h"
#include "linux/proc_scan.h"

void tracker_free(struct tracker *tracker) {
    tasks_free(&tracker->tasks);
    modules_close(&tracker->modules);
    vector_each (directory, &tracker->cgroups)
        release_fd(directory);
    vector_free(&tracker->cgroups);
    id_map_free(&tracker->absent);
}

// The profile is later built by applying the journal to a table like this one.
static void enter(struct tracker *tracker, const struct record *record) {
    tasks_apply(&tracker->tasks, record);
    journal_add(tracker->journal, record);
}

static struct record own_record(const struct tracker *tracker, uint32_t type, uint32_t pid,
                                uint32_t tid) {
    return (struct record){
        .type = type, .misc = PERF_RECORD_MISC_USER, .pid = pid, .tid = tid, .time = tracker->time};
}

static void journal_mapping(struct tracker *tracker, struct record record,
                            const struct elf_image *image) {
    // With the build id, perf will not take another file at the same path for this one.
    size_t id_size = image ? elf_image_build_id(image, &record.mmap.build_id) : 0;
    record.mmap.build_id_size = id_size <= RECORD_BUILD_ID_LIMIT ? id_size : 0;
    journal_add(tracker->journal, &record);
    // Declared again as anonymous, a file that holds no ELF makes perf look in the perf map.
    if (!image && strcmp(record.mmap.path, RECORD_ANONYMOUS_PATH) != 0) {
        record.mmap.path = RECORD_ANONYMOUS_PATH;
        journal_add(tracker->journal, &record);
    }
}

static void declare_made_up_range(struct tracker *tracker, uint32_t pid) {
    struct record record = own_record(tracker, PERF_RECORD_MMAP2, pid, pid);
    record.mmap = (struct mmap_record){
        .start = MADE_UP_START, .length = MADE_UP_LENGTH, .path = RECORD_ANONYMOUS_PATH};
    enter(tracker, &record);
}

// Whether the mapping is already known. A JIT switches its pages between writable and executable,
// and the kernel reports each switch as a new mapping.
static bool is_known(const struct process *process, const struct mmap_record *mmap,
                     const struct elf_image *image) {
    const struct mapping *known = process_mapping(process, mmap->start);
    if (!known || known->image != image || known->end < mmap->start + mmap->length ||
        strcmp(known->path, mmap->path) != 0)
        return false;
    return mapping_path_is_anonymous(mmap->path) ||
           known->offset + (mmap->start - known->start) == mmap->offset;
}

static void enter_mapping(struct tracker *tracker, struct process *process,
                          const struct record *record, struct elf_image *image) {
    tasks_add_mapping(&tracker->tasks, record, image);
    journal_mapping(tracker, *record, image);
    if (image)
        process->runtimes |= runtime_file_of(image, record->mmap.path)->runtimes;
}

static void add_mapping(struct tracker *tracker, struct process *process,
                        const struct record *record) {
    struct elf_image *image = modules_find(&tracker->modules, record);
    // Code may follow the ELF part of a file, as the assemblies of a single-file program do.
    uint64_t bias;
    if (image &&
        !elf_image_bias(image, record->mmap.start, record->mmap.length, record->mmap.offset,
                        &bias) &&
        record->mmap.offset && !elf_image_address_of_offset(image, record->mmap.offset, &bias))
        image = NULL;
    struct moved_text moved = {0};
    bool is_moved = !image && moved_text_find(&tracker->modules, process, record, &moved);
    bool is_all_moved = is_moved && moved.record.mmap.length == record->mmap.length;
    if (!is_all_moved && !is_known(process, &record->mmap, image))
        enter_mapping(tracker, process, record, image);
    if (is_moved && !is_known(process, &moved.record.mmap, moved.image))
        enter_mapping(tracker, process, &moved.record, moved.image);
    buffer_free(&moved.path);
}

struct scan {
    struct tracker *tracker;
    struct process *process;
    uint32_t tid;
};

static void add_scanned_mapping(void *context, const struct proc_mapping *mapping) {
    const struct scan *scan = context;
    struct record record =
        own_record(scan->tracker, PERF_RECORD_MMAP2, scan->process->pid, scan->tid);
    record.mmap = (struct mmap_record){
        .start = mapping->start,
        .length = mapping->end - mapping->start,
        .offset = mapping->offset,
        .major = mapping->major,
        .minor = mapping->minor,
        .inode = mapping->inode,
        .path = *mapping->path ? mapping->path : RECORD_ANONYMOUS_PATH,
    };
    add_mapping(scan->tracker, scan->process, &record);
}

void tracker_name_thread(struct tracker *tracker, uint32_t pid, uint32_t tid, const char *name) {
    struct record record = own_record(tracker, PERF_RECORD_COMM, pid, tid);
    record.comm = name;
    enter(tracker, &record);
}

static void learn_thread(struct tracker *tracker, uint32_t pid, uint32_t tid) {
    const struct thread *thread = tasks_thread(&tracker->tasks, tid);
    if (thread && thread->name)
        return;
    SCOPED(buffer_free) struct buffer storage = {0};
    const char *name = proc_thread_name(pid, tid, &storage);
    if (name)
        tracker_name_thread(tracker, pid, tid, name);
}

// A process that has gone already keeps its parent's container.
static void learn_container(struct tracker *tracker, struct process *process) {
    char id[CONTAINER_ID_LENGTH + 1];
    if (tracker->takes_everyone && proc_container_id(process->pid, id))
        process->container = interner_keep(&tracker->tasks.texts, id);
}

static void scan_process(struct tracker *tracker, uint32_t pid) {
    SCOPED(id_list_free) id_list tids = {0};
    proc_list_threads(pid, &tids);
    vector_each (tid, &tids)
        learn_thread(tracker, pid, *tid);
    // A main thread that has exited before the others shows no mappings.
    vector_each (tid, &tids) {
        struct scan scan = {tracker, tasks_add_process(&tracker->tasks, pid), *tid};
        if (proc_each_code_mapping(*tid, add_scanned_mapping, &scan))
            break;
    }
}

// Says when a process began, and whose generated code it has. Its mappings are stated apart.
static struct record origin_record(const struct tracker *tracker, uint32_t pid, uint32_t parent,
                                   uint64_t since) {
    struct record record = own_record(tracker, PERF_RECORD_FORK, pid, pid);
    record.misc = PERF_RECORD_MISC_FORK_EXEC;
    record.parent = (struct parent_record){parent, parent, since};
    return record;
}

struct process *tracker_add_process(struct tracker *tracker, uint32_t pid) {
    struct proc_usage status;
    if (proc_read_usage(pid, &status) && status.is_fork &&
        tasks_process(&tracker->tasks, status.parent)) {
        struct record origin = origin_record(tracker, pid, status.parent, 0);
        enter(tracker, &origin);
    }
    scan_process(tracker, pid);
    declare_made_up_range(tracker, pid);
    struct process *process = tasks_process(&tracker->tasks, pid);
    learn_container(tracker, process);
    return process;
}

static void list_unknown_children(const struct tracker *tracker, uint32_t pid, id_list *unknown) {
    SCOPED(id_list_free) id_list tids = {0};
    SCOPED(id_list_free) id_list children = {0};
    proc_list_threads(pid, &tids);
    vector_each (tid, &tids)
        proc_list_children(pid, *tid, &children);
    vector_each (child, &children)
        if (!tasks_process(&tracker->tasks, *child))
            vector_push(unknown, *child);
}

void tracker_notice_missed_exits(struct tracker *tracker) {
    SCOPED(id_list_free) id_list gone = {0};
    id_map_each (slot, &tracker->tasks.threads) {
        const struct thread *thread = slot->pointer;
        if (!thread->exited && kill((pid_t)thread->tid, 0) < 0 && errno == ESRCH)
            vector_push(&gone, thread->tid);
    }
    vector_each (tid, &gone) {
        struct record exit = own_record(tracker, PERF_RECORD_EXIT, 0, *tid);
        tasks_apply(&tracker->tasks, &exit);
    }
}

// False if there are no cgroups, or they do not say.
static bool list_present(const struct tracker *tracker, struct id_map *present) {
    SCOPED(id_list_free) id_list pids = {0};
    vector_each (directory, &tracker->cgroups)
        if (!proc_list_cgroup(*directory, &pids))
            return false;
    vector_each (pid, &pids)
        id_map_set(present, *pid, true);
    return tracker->cgroups.count > 0;
}

void tracker_rescan(struct tracker *tracker) {
    tracker_notice_missed_exits(tracker);
    SCOPED(id_map_free) struct id_map present = {0};
    bool is_listed = list_present(tracker, &present);
    SCOPED(id_list_free) id_list pids = {0};
    id_map_each (slot, &tracker->tasks.processes) {
        // Once it has exited, its pid may be someone else's.
        const struct thread *leader = tasks_thread(&tracker->tasks, (uint32_t)slot->key);
        if (leader && !leader->exited && (!is_listed || id_map_get(&present, slot->key)))
            vector_push(&pids, leader->pid);
    }
    size_t known = pids.count;
    // One that no record has announced may be gone by the time its samples are read.
    id_map_each (slot, &present)
        if (slot->key && !tasks_process(&tracker->tasks, (uint32_t)slot->key))
            vector_push(&pids, (uint32_t)slot->key);
    for (size_t index = 0; index < pids.count; index++) {
        if (index < known)
            scan_process(tracker, pids.items[index]);
        else
            tracker_add_process(tracker, pids.items[index]);
        // A child may have moved to another cgroup. One that has not will show up by itself.
        if (tracker->follows_children && !tracker->takes_everyone)
            list_unknown_children(tracker, pids.items[index], &pids);
    }
}

// Adds a process that a record has shown to be in the capture. The record may be old, so /proc is
// scanned only if the process is still in one of the cgroups.
static struct process *add_unless_absent(struct tracker *tracker, uint32_t pid) {
    SCOPED(id_map_free) struct id_map present = {0};
    bool is_absent = list_present(tracker, &present) && !id_map_get(&present, pid);
    id_map_set(&tracker->absent, pid, is_absent ? clock_now() : 0);
    if (!is_absent)
        return tracker_add_process(tracker, pid);
    declare_made_up_range(tracker, pid);
    return tasks_process(&tracker->tasks, pid);
}

// Returns NULL for a process outside the capture. Pid 0 is the idle task, or a process outside this
// pid namespace.
static struct process *member(struct tracker *tracker, uint32_t pid) {
    struct process *process = tasks_process(&tracker->tasks, pid);
    uint64_t absent = id_map_get(&tracker->absent, pid);
    bool is_unseen = !process || (absent && tracker->time > absent);
    if (is_unseen && tracker->takes_everyone && pid && pid != RECORD_GONE_TID)
        return add_unless_absent(tracker, pid);
    return process;
}

static void observe_new_process(struct tracker *tracker, const struct record *record) {
    if (tracker->follows_children && member(tracker, record->parent.pid))
        enter(tracker, record);
    else // an unrelated process may have been given the pid of one that was sampled
        tasks_remove_process(&tracker->tasks, record->pid);
    // The child of a parent that was never scanned has inherited no mappings.
    if (id_map_get(&tracker->absent, record->parent.pid))
        add_unless_absent(tracker, record->pid);
}

void tracker_observe(struct tracker *tracker, const struct record *record) {
    tracker->time = record->time;
    if (record_is_new_process(record)) {
        observe_new_process(tracker, record);
        return;
    }
    bool is_awaited = record->pid == tracker->awaited_exec || tracker->takes_everyone;
    if (is_awaited && record->pid && record_is_exec(record)) {
        tracker->awaited_exec = 0;
        learn_container(tracker, tasks_add_process(&tracker->tasks, record->pid));
    }
    bool is_exit = record->type == PERF_RECORD_EXIT;
    struct process *process =
        is_exit ? tasks_process(&tracker->tasks, record->pid) : member(tracker, record->pid);
    if (!process)
        return;

    struct record copy = *record;
    if (is_exit) // hide the parent, which may be outside the capture
        copy.parent.pid = copy.parent.tid = record->pid;
    if (record->type == PERF_RECORD_MMAP2)
        add_mapping(tracker, process, record);
    else
        enter(tracker, &copy);
    if (record_is_exec(record))
        declare_made_up_range(tracker, record->pid);
}

struct process *tracker_sampled_process(struct tracker *tracker, const struct record *sample) {
    tracker->time = sample->time;
    if (!member(tracker, sample->pid))
        return NULL;
    if (!id_map_get(&tracker->absent, sample->pid))
        learn_thread(tracker, sample->pid, sample->tid);
    return tasks_process(&tracker->tasks, sample->pid);
}

static void restate_process(struct tracker *tracker, struct process *process) {
    uint32_t pid = process->pid, parent = process->ancestors[0].pid;
    if (process->since || parent) {
        struct record origin = origin_record(tracker, pid, parent, process->since);
        journal_add(tracker->journal, &origin);
    }
    mappings_each(mapping, &process->mappings) {
        struct record record = own_record(tracker, PERF_RECORD_MMAP2, pid, pid);
        record.mmap = (struct mmap_record){.start = mapping->start,
                                           .length = mapping->end - mapping->start,
                                           .offset = mapping->offset,
                                           .path = mapping->path};
        journal_mapping(tracker, record, mapping->image);
    }
    process_state_begin_segment(process);
}

static int oldest_first(const void *untyped_left, const void *untyped_right) {
    const struct process *const *left = untyped_left, *const *right = untyped_right;
    if ((*left)->since != (*right)->since)
        return COMPARE((*left)->since, (*right)->since);
    return COMPARE((*left)->pid, (*right)->pid);
}

void tracker_restate(struct tracker *tracker, uint64_t time) {
    tracker->time = time;
    VECTOR(struct process *) processes = {0};
    id_map_each (slot, &tracker->tasks.processes)
        vector_push(&processes, slot->pointer);
    vector_sort(&processes, oldest_first);
    vector_each (process, &processes)
        restate_process(tracker, *process);
    vector_free(&processes);

    id_map_each (slot, &tracker->tasks.threads) {
        const struct thread *thread = slot->pointer;
        struct record record = own_record(tracker, PERF_RECORD_COMM, thread->pid, thread->tid);
        record.comm = thread->name;
        if (thread->name)
            journal_add(tracker->journal, &record);
    }
}

void tracker_evict(struct tracker *tracker, uint64_t now) {
    tasks_evict(&tracker->tasks, now);
    SCOPED(id_map_free) struct id_map absent = tracker->absent;
    tracker->absent = (struct id_map){0};
    SCOPED(id_map_free) struct id_map mapped = {0};
    id_map_each (slot, &tracker->tasks.processes) {
        const struct process *process = slot->pointer;
        id_map_set(&tracker->absent, process->pid, id_map_get(&absent, process->pid));
        mappings_each(mapping, &process->mappings)
            id_map_set(&mapped, (uintptr_t)mapping->image, true);
        // A runtime may use its file after the mapping has been replaced.
        const struct process_state *state = process->state;
        for (size_t index = 0; state && index < state->instances.count; index++)
            id_map_set(&mapped, (uintptr_t)state->instances.items[index].image, true);
    }
    modules_leave_containers(&tracker->modules, &tracker->tasks);
    modules_evict(&tracker->modules, &mapped);
}

#include "capture/tracker.h"

#include <fcntl.h>

#include "base/memory.h"
#include "capture/chain.h"
#include "linux/proc_scan.h"

void tracker_free(struct tracker *tracker) {
    tasks_free(&tracker->tasks);
    modules_close(&tracker->modules);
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

static void declare_made_up_range(struct tracker *tracker, uint32_t pid) {
    struct record record = own_record(tracker, PERF_RECORD_MMAP2, pid, pid);
    record.mmap = (struct mmap_record){
        .start = MADE_UP_START, .length = MADE_UP_LENGTH, .path = RECORD_ANONYMOUS_PATH};
    enter(tracker, &record);
}

// JITs make their pages writable and executable in turn, and each turn is reported.
static bool is_known(const struct process *process, const struct mmap_record *mmap) {
    const struct mapping *known = process_mapping(process, mmap->start);
    if (!known || known->end < mmap->start + mmap->length || strcmp(known->path, mmap->path) != 0)
        return false;
    return mapping_path_is_anonymous(mmap->path) ||
           known->offset + (mmap->start - known->start) == mmap->offset;
}

static void add_mapping(struct tracker *tracker, struct process *process, struct record record) {
    struct elf_image *image = modules_find(&tracker->modules, &record);
    const struct mapping *known = process_mapping(process, record.mmap.start);
    if (known && known->image == image && is_known(process, &record.mmap))
        return;
    // With the build id, perf will not take another file at the same path for this one.
    size_t id_size = image ? elf_image_build_id(image, &record.mmap.build_id) : 0;
    record.mmap.build_id_size = id_size <= RECORD_BUILD_ID_LIMIT ? id_size : 0;
    enter(tracker, &record);

    if (!image && strcmp(record.mmap.path, RECORD_ANONYMOUS_PATH) != 0) {
        record.mmap.path = RECORD_ANONYMOUS_PATH;
        enter(tracker, &record);
    }
    struct mapping *added = process_mapping(process, record.mmap.start);
    if (added)
        added->image = image;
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
    add_mapping(scan->tracker, scan->process, record);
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

struct process *tracker_add_process(struct tracker *tracker, uint32_t pid) {
    scan_process(tracker, pid);
    declare_made_up_range(tracker, pid);
    return tasks_process(&tracker->tasks, pid);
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

void tracker_rescan(struct tracker *tracker) {
    SCOPED(id_list_free) id_list pids = {0};
    id_map_each (slot, &tracker->tasks.processes) {
        // Once it has exited, its pid may be someone else's.
        const struct thread *leader = tasks_thread(&tracker->tasks, (uint32_t)slot->key);
        if (leader && !leader->exited)
            vector_push(&pids, leader->pid);
    }
    size_t known = pids.count;
    for (size_t index = 0; index < pids.count; index++) {
        if (index < known)
            scan_process(tracker, pids.items[index]);
        else
            tracker_add_process(tracker, pids.items[index]);
        if (tracker->follows_children)
            list_unknown_children(tracker, pids.items[index], &pids);
    }
}

static void observe_new_process(struct tracker *tracker, const struct record *record) {
    if (tracker->follows_children && tasks_process(&tracker->tasks, record->parent.pid))
        enter(tracker, record);
    else // a neighbour may have been given the pid of a process that was sampled
        tasks_remove_process(&tracker->tasks, record->pid);
}

void tracker_observe(struct tracker *tracker, const struct record *record) {
    tracker->time = record->time;
    if (record_is_new_process(record)) {
        observe_new_process(tracker, record);
        return;
    }
    if (tracker->awaited_exec && record_is_exec(record) && record->pid == tracker->awaited_exec) {
        tracker->awaited_exec = 0;
        tasks_add_process(&tracker->tasks, record->pid);
    }
    struct process *process = tasks_process(&tracker->tasks, record->pid);
    if (!process)
        return;

    struct record copy = *record;
    if (record->type == PERF_RECORD_EXIT) // its parent is a neighbour
        copy.parent.pid = copy.parent.tid = record->pid;
    if (record->type == PERF_RECORD_MMAP2)
        add_mapping(tracker, process, copy);
    else
        enter(tracker, &copy);
    if (record_is_exec(record))
        declare_made_up_range(tracker, record->pid);
}

struct process *tracker_sampled_process(struct tracker *tracker, const struct record *sample) {
    tracker->time = sample->time;
    if (!tasks_process(&tracker->tasks, sample->pid))
        return NULL;
    learn_thread(tracker, sample->pid, sample->tid);
    return tasks_process(&tracker->tasks, sample->pid);
}

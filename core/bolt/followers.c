#include "bolt/followers.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    MOST_OFFSETS = 3 << 20,
    RING_MEMORY = 256 << 20,
};

// How long a family without members keeps its events. A member that executes the file again stops
// being a member for a moment.
#define MEMBERLESS_GRACE NS_PER_SECOND

// A process that was given events, and all that inherited them. Its address numbers their group.
struct family {
    size_t processes, members;
    bool stays;
    bool overlaps;   // a thread has both inherited events and been given its own
    bool had_others; // it has had non-members since the last measurement
    uint64_t timed;  // by the source, at the last measurement
    uint64_t summed; // from each member's clock and samples, since then
    uint64_t last_member_left;
};

static void set_member(struct follower *follower, bool is_member) {
    struct family *family = follower->family;
    if (follower->is_member && !is_member) {
        family->members--;
        family->last_member_left = clock_now();
    } else if (is_member && !follower->is_member) {
        family->members++;
    }
    follower->is_member = is_member;
}

static struct follower *add_follower(struct process *process, struct family *family,
                                     bool is_member) {
    struct follower *follower = process->state = xcalloc(1, sizeof *follower);
    follower->family = family;
    family->processes++;
    set_member(follower, is_member);
    return follower;
}

static void release_follower(void *state) {
    struct follower *follower = state;
    set_member(follower, false);
    follower->family->processes--;
    mappings_free(&follower->other_code);
    free(follower);
}

static void stop_following(struct followers *followers, struct process *process) {
    tasks_end_threads(&followers->tasks, process, clock_now());
    release_follower(process->state);
    process->state = NULL;
}

struct error *followers_open(struct followers *followers, const char *path, uint64_t frequency) {
    *followers = (struct followers){.file.fd = -1, .tasks.release_state = release_follower};
    long most = proc_sysctl("kernel/perf_event_max_sample_rate", 0);
    if (most > 0 && frequency > (uint64_t)most)
        frequency = (uint64_t)most;
    struct source_settings settings = {.event = "cpu-clock",
                                       .frequency = frequency,
                                       .ring_memory = RING_MEMORY,
                                       .is_standing = true};
    TRY(source_open(&followers->source, &settings));
    return watched_file_open(&followers->file, path, &followers->source);
}

void followers_close(struct followers *followers) {
    source_close(&followers->source);
    tasks_free(&followers->tasks);
    vector_each (family, &followers->families)
        free(*family);
    vector_free(&followers->families);
    id_map_free(&followers->counts);
    branch_counts_free(&followers->branches);
    tallies_free(&followers->tallies);
    vector_free(&followers->joined);
    vector_free(&followers->ended_members);
    vector_free(&followers->ended_others);
    release_fd(&followers->file.fd);
}

static uint64_t process_cpu_time(uint32_t pid) {
    clockid_t clock;
    return clock_getcpuclockid((pid_t)pid, &clock) == 0 ? clock_read(clock) : 0;
}

static void advance_cpu_time(struct follower *follower, uint64_t cpu_time) {
    if (cpu_time <= follower->cpu_time)
        return;
    if (follower->is_member)
        follower->family->summed += cpu_time - follower->cpu_time;
    follower->cpu_time = cpu_time;
}

// Adds a family's CPU time since the last measurement. The source's timer is exact, but includes
// non-members. The sum covers only members, but estimates the end of a process's life from its
// samples. So the timer is used whenever it covers only members.
static void measure_family(struct followers *followers, struct family *family) {
    uint64_t timed = source_cpu_time(&followers->source, (uintptr_t)family);
    bool is_exact = !family->had_others && !family->overlaps && timed >= family->timed;
    followers->cpu_time += is_exact ? timed - family->timed : family->summed;
    family->timed = timed;
    family->summed = 0;
    family->had_others = family->processes > family->members;
}

void followers_measure(struct followers *followers) {
    id_map_each (slot, &followers->tasks.processes) {
        const struct process *process = slot->pointer;
        if (process->state)
            advance_cpu_time(process->state, process_cpu_time(process->pid));
    }
    vector_each (family, &followers->families)
        measure_family(followers, *family);
}

static bool close_if_finished(struct followers *followers, struct family *family) {
    if (family->processes) {
        if (family->members || family->stays ||
            clock_now() < family->last_member_left + MEMBERLESS_GRACE)
            return false;
        id_map_each (slot, &followers->tasks.processes) {
            const struct follower *follower = ((struct process *)slot->pointer)->state;
            if (follower && follower->family == family)
                stop_following(followers, slot->pointer);
        }
    }
    measure_family(followers, family);
    source_detach(&followers->source, (uintptr_t)family);
    free(family);
    return true;
}

struct code_search {
    struct followers *followers;
    uint32_t pid;
};

static void add_other_code(struct followers *followers, const struct record *record) {
    tallies_map(&followers->tallies, &followers_find(followers, record->pid)->other_code,
                &record->mmap);
}

static void add_code(void *context, const struct proc_mapping *found) {
    const struct code_search *search = context;
    struct record record = {
        .pid = search->pid,
        .mmap = {found->start, found->end - found->start, found->offset, .path = found->path}};
    if (file_id_equal(search->followers->file.in_maps,
                      (struct file_id){found->major, found->minor, found->inode}))
        tasks_add_mapping(&search->followers->tasks, &record, NULL);
    else
        add_other_code(search->followers, &record);
}

static void read_code(struct followers *followers, struct process *process) {
    struct follower *follower = process->state;
    enum execution execution = watched_file_execution(&followers->file, process->pid);
    if (execution == EXECUTES_NOTHING)
        return;
    mappings_free(&process->mappings);
    proc_each_code_mapping(process->pid, add_code, &(struct code_search){followers, process->pid});
    set_member(follower, execution == EXECUTES_FILE || process->mappings.shelves.count);
    follower->family->had_others |= !follower->is_member;
}

static struct error *attach_process(struct followers *followers, uint32_t pid, bool stay) {
    struct family *family = xcalloc(1, sizeof *family);
    family->stays = stay;
    vector_push(&followers->families, family);
    uint64_t cpu_time = process_cpu_time(pid);
    SCOPED(id_list_free) id_list tids = {0};
    struct source_scope scope = {
        .pids = &(id_list){&pid, 1, 1}, .group = (uintptr_t)family, .attached = &tids};
    struct error *error = source_attach(&followers->source, &scope);
    vector_each (tid, &tids)
        tasks_apply(
            &followers->tasks,
            &(struct record){.type = PERF_RECORD_FORK, .pid = pid, .tid = *tid, .parent.pid = pid});
    if (tids.count) {
        struct process *process = tasks_process(&followers->tasks, pid);
        // It may be gone before its mappings are read.
        add_follower(process, family, !stay)->cpu_time = cpu_time;
        read_code(followers, process);
    }
    return error_context(error, "cannot follow process %u", pid);
}

static void list_unfollowed_children(const struct followers *followers, uint32_t parent,
                                     id_list *pids) {
    SCOPED(id_list_free) id_list tids = {0};
    SCOPED(id_list_free) id_list children = {0};
    proc_list_threads(parent, &tids);
    vector_each (tid, &tids)
        proc_list_children(parent, *tid, &children);
    vector_each (child, &children)
        if (watched_file_execution(&followers->file, *child) == EXECUTES_FILE)
            vector_push(pids, *child);
}

struct error *followers_attach(struct followers *followers, uint32_t pid, bool stay) {
    struct follower *known = followers_find(followers, pid);
    if (known) {
        known->family->stays |= stay;
        return NULL;
    }
    TRY(attach_process(followers, pid, stay));
    // Workers forked before or during the attachment.
    SCOPED(id_list_free) id_list workers = {0};
    list_unfollowed_children(followers, pid, &workers);
    for (size_t index = 0; index < workers.count; index++) {
        uint32_t worker = workers.items[index];
        if (followers_find(followers, worker))
            continue;
        struct error *error = attach_process(followers, worker, false);
        if (error && strcmp(error->code, "ESRCH") != 0)
            return error;
        error_free(error);
        list_unfollowed_children(followers, worker, &workers);
    }
    return NULL;
}

static void on_sample(struct followers *followers, const struct process *process, uint64_t ip) {
    struct follower *follower = process->state;
    advance_cpu_time(follower, follower->cpu_time + followers->source.attr.sample_period);
    const struct mapping *code = process_mapping(process, ip);
    if (!code) {
        if (follower->is_member)
            tallies_count(&follower->other_code, ip);
        return;
    }
    followers->tallies.inside++;
    uint64_t offset = ip - code->start + code->offset;
    uint64_t count = id_map_get(&followers->counts, offset);
    if (count || followers->counts.count < MOST_OFFSETS)
        id_map_set(&followers->counts, offset, count + 1);
    else
        followers->lost++;
}

static void on_fork(struct followers *followers, struct follower parent,
                    const struct record *record) {
    const struct thread *known = tasks_thread(&followers->tasks, record->tid);
    if (known && !known->exited && known->pid == record->pid) {
        parent.family->overlaps = true;
        return;
    }
    tasks_apply(&followers->tasks, record);
    if (!record_is_new_process(record))
        return;
    struct follower *child = add_follower(tasks_process(&followers->tasks, record->pid),
                                          parent.family, parent.is_member);
    mappings_share(&child->other_code, &parent.other_code);
}

static void on_exec(struct followers *followers, struct process *process,
                    const struct record *record) {
    struct follower *follower = process->state;
    process->state = NULL; // so that it outlasts the exec
    tasks_apply(&followers->tasks, record);
    process->state = follower;
    mappings_free(&follower->other_code);
    follower->family->had_others = true;
    set_member(follower, false);
}

static void on_mapping(struct followers *followers, struct follower *follower,
                       const struct record *record) {
    struct file_id mapped = {record->mmap.major, record->mmap.minor, record->mmap.inode};
    if (!file_id_equal(mapped, followers->file.in_records)) {
        add_other_code(followers, record);
        return;
    }
    tasks_apply(&followers->tasks, record);
    if (!follower->is_member)
        vector_push(&followers->joined, record->pid);
    set_member(follower, true);
}

static void on_exit_of_thread(struct followers *followers, const struct record *record) {
    tasks_apply(&followers->tasks, record);
    struct process *process = tasks_process(&followers->tasks, record->pid);
    if (!process || process->running_threads)
        return;
    const struct follower *follower = process->state;
    id_list *ended = follower->is_member ? &followers->ended_members : &followers->ended_others;
    vector_push(ended, process->pid);
    stop_following(followers, process);
}

static void on_record(void *context, const struct record *record) {
    struct followers *followers = context;
    uint32_t actor = record->type == PERF_RECORD_FORK ? record->parent.pid : record->pid;
    struct process *process = tasks_process(&followers->tasks, actor);
    if (record->type == PERF_RECORD_LOST) {
        followers->lost += record->lost;
        followers->missed_records = true;
    } else if (!process || !process->state) {
        return;
    } else if (record->type == PERF_RECORD_SAMPLE) {
        on_sample(followers, process, record->sample.ip);
        branch_counts_add(&followers->branches, process, &record->sample);
    } else if (record->type == PERF_RECORD_FORK) {
        on_fork(followers, *followers_find(followers, actor), record);
    } else if (record->type == PERF_RECORD_MMAP2) {
        on_mapping(followers, process->state, record);
    } else if (record_is_exec(record)) {
        on_exec(followers, process, record);
    } else if (record->type == PERF_RECORD_EXIT) {
        on_exit_of_thread(followers, record);
    }
}

void followers_drain(struct followers *followers) {
    source_drain(&followers->source, clock_now(), (struct record_sink){on_record, followers});
    size_t kept = 0;
    vector_each (family, &followers->families)
        if (!close_if_finished(followers, *family))
            followers->families.items[kept++] = *family;
    followers->families.count = kept;
}

void followers_verify(struct followers *followers, bool reread_code) {
    VECTOR(struct record) exits = {0};
    id_map_each (slot, &followers->tasks.threads) {
        const struct thread *thread = slot->pointer;
        if (!thread->exited && kill((pid_t)thread->tid, 0) < 0 && errno == ESRCH)
            vector_push(&exits, (struct record){.type = PERF_RECORD_EXIT,
                                                .pid = thread->pid,
                                                .tid = thread->tid,
                                                .time = clock_now()});
    }
    id_map_each (slot, &followers->tasks.processes)
        if (reread_code && followers_find(followers, (uint32_t)slot->key))
            read_code(followers, slot->pointer);
    followers_drain(followers); // their last samples
    vector_each (record, &exits)
        on_record(followers, record);
    vector_free(&exits);
    tasks_evict(&followers->tasks, clock_now());
}

size_t followers_member_count(const struct followers *followers) {
    size_t count = 0;
    vector_each (family, &followers->families)
        count += (*family)->members;
    return count;
}

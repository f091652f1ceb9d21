#include "capture/allocations.h"

#include <errno.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "capture/process_state.h"

#define COUNT_INTERVAL NS_PER_SECOND
// Both are amounts of CPU time. A process may use the first one's worth of probe hits in a burst. A
// pause lasts until the process has earned the second one's worth.
#define BURST_SECONDS 1.0
#define TURN_SECONDS 0.25

// Probes are closed on a separate thread. The kernel takes a tenth of a second to close one, and if
// the capture thread waited, code that a runtime unloads meanwhile could not be named.
struct armed_probe {
    int fd;
    pthread_t closer;
    bool is_closing;
};

struct probed {
    uint64_t since; // as in `struct process`
    struct allocator_probe probes[ALLOCATOR_PROBES];
    struct armed_probe armed[ALLOCATOR_PROBES];
    uint32_t tid; // that they are open on, or 0
    bool has_failed;

    double allowance;        // hits
    uint64_t hits, cpu_time; // in this turn, and in all, at the last look
    uint64_t turn_cpu_time;  // when this turn began

    uint64_t count, count_time; // the last reading
    uint64_t sampled_since_count;
};

static const struct runtime_instance *allocator_of(const struct process *process) {
    const struct process_state *state = process ? process->state : NULL;
    for (size_t index = 0; state && index < state->instances.count; index++)
        if (state->instances.items[index].runtime->find_probes)
            return &state->instances.items[index];
    return NULL;
}

// NULL once the process has ended, or has become another program.
static struct process *process_of(const struct allocations *allocations,
                                  const struct id_map_slot *slot) {
    const struct probed *probed = slot->pointer;
    struct process *process = tasks_process(allocations->tasks, (uint32_t)slot->key);
    return process && process->running_threads && process->since == probed->since ? process : NULL;
}

static uint64_t cpu_time_of(uint32_t pid) {
    struct proc_usage usage;
    return proc_read_usage(pid, &usage) ? usage.user + usage.system : 0;
}

static void *close_probe(void *fd) {
    release_fd(fd);
    return NULL;
}

static void disarm(struct probed *probed) {
    for (size_t index = 0; index < ALLOCATOR_PROBES; index++) {
        struct armed_probe *armed = &probed->armed[index];
        if (armed->is_closing || armed->fd < 0)
            continue;
        armed->is_closing = thread_start(&armed->closer, close_probe, &armed->fd);
        if (!armed->is_closing)
            release_fd(&armed->fd);
    }
    probed->tid = 0;
}

static bool has_closed(struct probed *probed) {
    for (size_t index = 0; index < ALLOCATOR_PROBES; index++) {
        struct armed_probe *armed = &probed->armed[index];
        if (armed->is_closing && pthread_tryjoin_np(armed->closer, NULL) != 0)
            return false;
        armed->is_closing = false;
    }
    return true;
}

static void probed_free(struct probed *probed) {
    disarm(probed);
    for (size_t index = 0; index < ALLOCATOR_PROBES; index++)
        if (probed->armed[index].is_closing)
            pthread_join(probed->armed[index].closer, NULL);
    free(probed);
}

static struct error *arm_on(struct allocations *allocations, struct probed *probed, int file,
                            uint32_t tid) {
    for (size_t index = 0; index < ALLOCATOR_PROBES; index++)
        TRY(probes_arm(allocations->probes, probed->probes[index], file, tid,
                       &probed->armed[index].fd));
    probed->tid = tid;
    return NULL;
}

static struct error *arm(struct allocations *allocations, struct probed *probed,
                         struct process *process) {
    walker_visit(allocations->walker, process);
    const struct runtime_instance *allocator = allocator_of(process);
    // If the file has changed, a probe's offset could be in the middle of an instruction.
    if (!allocator || !elf_image_is_current((struct elf_image *)allocator->image))
        return error_new("unsupported", "the runtime's file has been overwritten");
    for (size_t index = 0; index < ALLOCATOR_PROBES; index++)
        probed->probes[index].site.turn++;
    probed->hits = 0;
    probed->turn_cpu_time = probed->cpu_time;
    // The oldest thread comes first, and is the likeliest to last.
    SCOPED(id_list_free) id_list tids = {0};
    proc_list_threads(process->pid, &tids);
    vector_each (tid, &tids) {
        const struct thread *thread = tasks_thread(allocations->tasks, *tid);
        if (thread && thread->exited)
            continue;
        struct error *error =
            arm_on(allocations, probed, elf_image_file(allocator->image)->fd, *tid);
        if (!error || error->errnum != ESRCH)
            return error;
        error_free(error);
    }
    disarm(probed);
    return NULL;
}

static void give_up_on_error(struct allocations *allocations, struct probed *probed, uint32_t pid,
                             struct error *error) {
    if (!error)
        return;
    disarm(probed);
    probed->has_failed = true;
    if (allocations->problem.error)
        error_free(error);
    else
        allocations->problem = (struct runtime_problem){pid, error};
}

static void take_up(struct allocations *allocations, struct process *process) {
    const struct runtime_instance *allocator = allocator_of(process);
    struct probed *probed = xcalloc(1, sizeof *probed);
    *probed = (struct probed){.since = process->since,
                              .armed = {{.fd = -1}, {.fd = -1}},
                              .allowance = BURST_SECONDS * (double)allocations->most_hits,
                              .cpu_time = cpu_time_of(process->pid)};
    id_map_set_pointer(&allocations->probed, process->pid, probed);
    struct error *error = allocator->runtime->find_probes(allocator->state, probed->probes);
    for (size_t index = 0; index < ALLOCATOR_PROBES; index++)
        probed->probes[index].site.stretch = 1;
    if (!error)
        error = arm(allocations, probed, process);
    allocations->totals.processes += probed->tid != 0;
    give_up_on_error(allocations, probed, process->pid, error);
}

// The process earns hits by the CPU time that it uses, so the budget holds under a CPU limit too.
static void update_allowance(struct allocations *allocations, struct probed *probed, uint32_t pid) {
    uint64_t hits = 0, cpu_time = cpu_time_of(pid);
    for (size_t index = 0; index < ALLOCATOR_PROBES; index++)
        hits += probes_hits(allocations->probes, probed->probes[index].address);
    uint64_t spent = hits > probed->hits ? hits - probed->hits : 0;
    uint64_t used = cpu_time > probed->cpu_time ? cpu_time - probed->cpu_time : 0;
    probed->hits += spent;
    probed->cpu_time += used;
    allocations->totals.hits += spent;

    double rate = (double)allocations->most_hits, most = BURST_SECONDS * rate;
    most = probed->allowance > most ? probed->allowance : most; // what a pause has saved stays
    probed->allowance += (double)used / NS_PER_SECOND * rate - (double)spent;
    if (probed->tid && probed->allowance > most)
        probed->allowance = most;
}

static void pause_probes(struct allocations *allocations, struct probed *probed) {
    uint64_t used = probed->cpu_time - probed->turn_cpu_time + 10 * NS_PER_MILLISECOND; // a tick
    uint64_t rate = probed->hits * NS_PER_SECOND / used;
    for (size_t index = 0; index < ALLOCATOR_PROBES; index++)
        probed->probes[index].site.stretch = (uint32_t)(2 * rate / allocations->most_hits + 1);
    if (rate > allocations->totals.highest_rate)
        allocations->totals.highest_rate = rate;
    allocations->totals.pauses++;
    disarm(probed);
}

static void tend(struct allocations *allocations, struct probed *probed, struct process *process) {
    update_allowance(allocations, probed, process->pid);
    const struct thread *thread = tasks_thread(allocations->tasks, probed->tid);
    bool has_saved = !allocations->most_hits ||
                     probed->allowance >= TURN_SECONDS * (double)allocations->most_hits;
    if (probed->tid && allocations->most_hits && probed->allowance < 0)
        pause_probes(allocations, probed);
    else if (probed->tid && thread && thread->exited)
        disarm(probed);
    else if (!probed->tid && has_saved && has_closed(probed))
        give_up_on_error(allocations, probed, process->pid, arm(allocations, probed, process));
}

void allocations_tend(struct allocations *allocations) {
    if (!allocations->probes)
        return;
    SCOPED(id_list_free) id_list ended = {0};
    id_map_each (slot, &allocations->probed) {
        struct probed *probed = slot->pointer;
        struct process *process = process_of(allocations, slot);
        if (!process) {
            probed_free(probed);
            vector_push(&ended, (uint32_t)slot->key);
        } else if (!probed->has_failed) {
            tend(allocations, probed, process);
        }
    }
    vector_each (pid, &ended)
        id_map_set_pointer(&allocations->probed, *pid, NULL);

    id_map_each (slot, &allocations->tasks->processes) {
        struct process *process = slot->pointer;
        if (!process->running_threads || !(process->runtimes & allocations->walker->readable) ||
            id_map_get(&allocations->probed, process->pid))
            continue;
        walker_visit(allocations->walker, process);
        if (allocator_of(process))
            take_up(allocations, process);
    }
    // Read the counts regularly, because a process may be gone by the end of the part.
    if (clock_now() >= allocations->next_count)
        allocations_read_counts(allocations);
}

void allocations_read_counts(struct allocations *allocations) {
    id_map_each (slot, &allocations->probed) {
        struct probed *probed = slot->pointer;
        const struct runtime_instance *allocator = allocator_of(process_of(allocations, slot));
        uint64_t count;
        if (!allocator || !allocator->runtime->count_allocated(allocator->state, &count) ||
            count < probed->count)
            continue;
        allocations->totals.counted += count - probed->count;
        allocations->totals.sampled += probed->sampled_since_count;
        probed->count = count;
        probed->count_time = clock_now();
        probed->sampled_since_count = 0;
    }
    allocations->next_count = clock_now() + COUNT_INTERVAL;
}

void allocations_begin_part(struct allocations *allocations) {
    allocations_read_counts(allocations);
    allocations->totals = (struct allocation_totals){.processes = allocations->totals.processes};
}

void allocations_add_sample(struct allocations *allocations, const struct record *sample) {
    struct probed *probed = id_map_get_pointer(&allocations->probed, sample->pid);
    double weight = (double)sample->sample.period;
    allocations->totals.weights += weight;
    allocations->totals.squared_weights += weight * weight;
    if (probed && sample->time <= probed->count_time)
        allocations->totals.sampled += sample->sample.period;
    else if (probed)
        probed->sampled_since_count += sample->sample.period;
}

void allocations_stop(struct allocations *allocations) {
    id_map_each (slot, &allocations->probed)
        disarm(slot->pointer);
    id_map_each (slot, &allocations->probed)
        probed_free(slot->pointer);
    id_map_free(&allocations->probed);
}

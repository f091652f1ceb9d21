#include "capture/recorder.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include "base/memory.h"
#include "capture/recorder_thread.h"

// How often to drain when a runtime is read. Draining often matters, because code that is unloaded
// between a sample and its walk cannot be named, nor can any after the process exits. But at a low
// sampling rate, waking up is most of the cost.
#define RUNTIME_DRAIN_INTERVAL (20 * NS_PER_MILLISECOND)
#define SLOW_RUNTIME_DRAIN_INTERVAL (50 * NS_PER_MILLISECOND)
#define SLOW_FREQUENCY 200
#define CONTINUOUS_DRAIN_INTERVAL (100 * NS_PER_MILLISECOND)

// The lock must be held once the thread runs.
static struct part *add_part(struct recorder *recorder, const struct part_request *request) {
    unsigned number = ++recorder->parts_added;
    struct part *part = &recorder->parts[number % PARTS_KEPT];
    binaries_free(&part->binaries);
    uint64_t now = clock_now(), start = request->not_before > now ? request->not_before : now;
    *part = (struct part){.status = {.number = number, .start = start},
                          .files = segment_files_duplicate(&request->files),
                          .start = start,
                          .deadline = request->duration ? start + request->duration : NEVER,
                          .most_bytes = request->most_bytes,
                          .has_successor = request->has_successor,
                          .news_fd = part->news_fd};
    return part;
}

static struct recorder *recorder_new(const struct recorder_settings *settings) {
    struct recorder *recorder = xcalloc(1, sizeof *recorder);
    pthread_mutex_init(&recorder->lock, NULL);
    recorder->wake_fd = eventfd(0, EFD_CLOEXEC);
    for (size_t index = 0; index < PARTS_KEPT; index++)
        recorder->parts[index].news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    recorder->next_segment = NO_SEGMENT_FILES;
    recorder->next_eviction = clock_now() + EVICTION_INTERVAL;
    recorder->target = settings->target;
    recorder->launched = settings->launched;
    recorder->off_cpu = settings->source.off_cpu;
    recorder->keeps_binaries = settings->keeps_binaries;
    recorder->is_continuous = settings->is_continuous;
    bool is_slow = settings->source.frequency < SLOW_FREQUENCY && !recorder->off_cpu;
    recorder->runtime_drain_interval =
        is_slow && !settings->launched ? SLOW_RUNTIME_DRAIN_INTERVAL : RUNTIME_DRAIN_INTERVAL;
    if (is_slow && settings->is_continuous)
        recorder->runtime_drain_interval = CONTINUOUS_DRAIN_INTERVAL;
    recorder->usage =
        (struct usage){.target = settings->target, .counts_children = settings->follows_children};
    recorder->tracker = (struct tracker){
        .tasks = {.release_state = process_state_free},
        .journal = &recorder->segment.journal,
        .follows_children = settings->follows_children,
        .awaited_exec = settings->launched ? settings->target : 0,
        .time = clock_now(),
    };
    const id_list *pids = settings->scope.pids;
    // Holding one container's root for months would keep its file system from being released.
    bool holds_root = pids->count && (!settings->is_continuous || settings->target);
    modules_open(&recorder->tracker.modules, holds_root ? pids->items[0] : 0);
    recorder->tracker.modules.shares_layers = settings->is_continuous;
    vector_each (folder, &settings->debug_folders)
        modules_add_debug_folder(&recorder->tracker.modules, *folder);
    walker_open(&recorder->walker, &settings->walking);
    recorder->crew = (struct crew){.first = &recorder->walker,
                                   .tracker = &recorder->tracker,
                                   .take = recorder_add_record,
                                   .context = recorder};
    crew_open(&recorder->crew, settings->is_continuous ? 1 : settings->unwinders);
    recorder->chain.namer =
        (struct namer){tsv_writer_sink(&recorder->segment.names), runtime_of_unnamed_code};
    recorder->waits = (struct waits){.tasks = &recorder->tracker.tasks,
                                     .walker = &recorder->walker,
                                     .chain = &recorder->chain,
                                     .report = recorder_store_sample,
                                     .context = recorder,
                                     .counts_all_time = settings->source.also_on_cpu,
                                     .marks_states = settings->marks_states,
                                     .start = WAITS_UNCOUNTED};
    vector_each (folder, &settings->cpu_limits)
        cpu_limits_add(&recorder->waits.limits, *folder);
    return recorder;
}

static struct error *begin(struct recorder *recorder, const struct recorder_settings *settings) {
    struct source *source = &recorder->source;
    struct tracker *tracker = &recorder->tracker;
    if (recorder->wake_fd < 0 || recorder->parts[PARTS_KEPT - 1].news_fd < 0)
        return error_new("EMFILE", "out of descriptors");
    struct source_settings wanted = settings->source;
    wanted.registers = settings->walking.copies_stacks ? SAMPLED_REGISTERS : CHAIN_REGISTERS;
    wanted.copies_stacks = settings->walking.copies_stacks;
    wanted.pc_place = WORD * REGISTER_PC;
    TRY(source_open(source, &wanted));
    TRY(source_attach(source, &settings->scope));
    recorder->walker.copier = source->copier;
    tracker->takes_everyone = settings->takes_whole_scope && !source->per_thread;
    if (tracker->takes_everyone) {
        vector_each (path, &settings->usage_files)
            usage_add_file(&recorder->usage, *path);
        for (size_t index = 0; index < settings->scope.cgroup_count; index++)
            vector_push(&tracker->cgroups,
                        fcntl(settings->scope.cgroups[index], F_DUPFD_CLOEXEC, 0));
    }

    if (!source->attr.exclude_kernel)
        kernel_frames_open(&recorder->chain.kernel, recorder->chain.namer.sink, tracker->journal);
    if (!settings->launched)
        vector_each (pid, settings->scope.pids)
            walker_prepare(&recorder->walker, tracker_add_process(tracker, *pid));

    source_enable(source, true);
    // Pick up whatever changed between the first scan and the first record.
    tracker_rescan(tracker);
    recorder->allocations = (struct allocations){
        .probes = wanted.at_probes ? &source->probes : NULL,
        .walker = &recorder->walker,
        .tasks = &tracker->tasks,
        .most_hits = settings->most_hits,
    };
    allocations_tend(&recorder->allocations);
    if (recorder->off_cpu)
        waits_begin(&recorder->waits);
    source_sample_switches(source, true);
    recorder_take_part(recorder, add_part(recorder, &settings->first_part));
    if (recorder->failure)
        return error_new(recorder->failure->code, "%s", recorder->failure->message);

    recorder->status = (struct recorder_status){
        .per_thread = source->per_thread,
        .has_copier = source->copier != NULL,
        .copier_problem = source->copier_problem,
        .samples_kernel = !source->attr.exclude_kernel,
        .ring_memory = source_memory(source),
        .rings_hit_lock_limit = source->rings.hit_lock_limit,
    };
    recorder_publish(recorder);
    recorder->thread_runs = thread_start(&recorder->thread, recorder_run, recorder);
    return recorder->thread_runs ? NULL : error_errno("cannot start the capture thread");
}

struct error *recorder_start(const struct recorder_settings *settings, struct recorder **started) {
    struct recorder *recorder = recorder_new(settings);
    struct error *error = begin(recorder, settings);
    if (error)
        recorder_free(recorder);
    else
        *started = recorder;
    return error;
}

unsigned recorder_add_part(struct recorder *recorder, const struct part_request *request) {
    pthread_mutex_lock(&recorder->lock);
    bool has_room = recorder->parts_added == recorder->parts_begun;
    unsigned number = has_room ? add_part(recorder, request)->status.number : 0;
    pthread_mutex_unlock(&recorder->lock);
    return number;
}

struct error *recorder_add_cgroup(struct recorder *recorder, int directory,
                                  const char *usage_file) {
    int own = fcntl(directory, F_DUPFD_CLOEXEC, 0);
    if (own < 0)
        return error_errno("cannot sample another cgroup");
    pthread_mutex_lock(&recorder->lock);
    vector_push(&recorder->new_cgroups, (struct new_cgroup){own, xstrdup(usage_file)});
    pthread_mutex_unlock(&recorder->lock);
    return NULL;
}

void recorder_cut(struct recorder *recorder, const struct segment_files *files) {
    pthread_mutex_lock(&recorder->lock);
    segment_files_close(&recorder->next_segment);
    recorder->next_segment = segment_files_duplicate(files);
    pthread_mutex_unlock(&recorder->lock);
}

struct recorder_status recorder_status(struct recorder *recorder, unsigned part) {
    pthread_mutex_lock(&recorder->lock);
    struct recorder_status status = recorder->status;
    status.part = recorder->parts[part % PARTS_KEPT].status;
    pthread_mutex_unlock(&recorder->lock);
    return status;
}

void recorder_list_processes(struct recorder *recorder, sampled_processes *processes) {
    pthread_mutex_lock(&recorder->lock);
    vector_each (process, &recorder->processes)
        vector_push(processes, *process);
    pthread_mutex_unlock(&recorder->lock);
}

int recorder_news_fd(const struct recorder *recorder, unsigned part) {
    return recorder->parts[part % PARTS_KEPT].news_fd;
}

const struct binaries *recorder_binaries(struct recorder *recorder, unsigned part) {
    struct part_status status = recorder_status(recorder, part).part;
    return status.number == part && status.end ? &recorder->parts[part % PARTS_KEPT].binaries
                                               : NULL;
}

void recorder_stop(struct recorder *recorder) {
    if (recorder->thread_runs) {
        recorder->must_stop = true;
        eventfd_write(recorder->wake_fd, 1);
        pthread_join(recorder->thread, NULL);
        recorder->thread_runs = false;
    }
    // A queued part that never began ends at its start time.
    struct part *unbegun = recorder_queued_part(recorder);
    if (unbegun) {
        segment_files_close(&unbegun->files);
        unbegun->status.end = unbegun->start;
    }
}

void recorder_free(struct recorder *recorder) {
    recorder_stop(recorder);
    crew_close(&recorder->crew);
    waits_free(&recorder->waits);
    allocations_stop(&recorder->allocations);
    error_free(recorder->allocations.problem.error);
    tracker_free(&recorder->tracker);
    source_close(&recorder->source);
    walker_close(&recorder->walker);
    chain_free(&recorder->chain);
    segment_close(&recorder->segment);
    segment_files_close(&recorder->next_segment);
    for (size_t index = 0; index < PARTS_KEPT; index++) {
        binaries_free(&recorder->parts[index].binaries);
        release_fd(&recorder->parts[index].news_fd);
    }
    vector_each (added, &recorder->new_cgroups) {
        release_fd(&added->directory);
        free(added->usage_file);
    }
    vector_free(&recorder->new_cgroups);
    usage_free(&recorder->usage);
    release_fd(&recorder->wake_fd);
    error_free(recorder->failure);
    vector_free(&recorder->processes);
    pthread_mutex_destroy(&recorder->lock);
    free(recorder);
}

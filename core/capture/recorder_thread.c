#include "capture/recorder_thread.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "base/memory.h"
#include "capture/thread_names.h"

#define DRAIN_INTERVAL (100 * NS_PER_MILLISECOND)
// An interpreter runs its first lines within milliseconds, and the copier needs its plan by then.
#define LAUNCH_DRAIN_INTERVAL NS_PER_MILLISECOND
#define LAUNCH_TIME (100 * NS_PER_MILLISECOND)
#define USAGE_INTERVAL (250 * NS_PER_MILLISECOND)
#define FLUSH_INTERVAL NS_PER_SECOND
#define RENAME_INTERVAL NS_PER_SECOND
// At a low rate, most samples would otherwise have their thread's name read again.
#define CONTINUOUS_RENAME_INTERVAL (60 * NS_PER_SECOND)
#define CONTINUOUS_ROLL_CALL_INTERVAL (60 * NS_PER_SECOND)
// A record is stamped a little before it appears, so another CPU may still deliver an older one.
#define SETTLING_TIME (2 * NS_PER_MILLISECOND)

enum {
    FLUSH_SIZE = 512 * 1024
};

static void keep_first_failure(struct recorder *recorder, struct error *error) {
    if (recorder->failure)
        error_free(error);
    else
        recorder->failure = error;
}

static void flush(struct recorder *recorder) {
    if (!recorder->failure)
        keep_first_failure(recorder, segment_flush(&recorder->segment));
}

static bool is_in_part(const struct recorder *recorder, uint64_t time) {
    return recorder->part && time >= recorder->part->start && time <= recorder->part->deadline;
}

void recorder_store_sample(void *context, struct record *sample,
                           const struct sampled_stack *stack) {
    struct recorder *recorder = context;
    if (!is_in_part(recorder, sample->time))
        return;
    struct process *process = tracker_sampled_process(&recorder->tracker, sample);
    thread_names_update(&recorder->tracker, process_state(process), sample,
                        recorder->is_continuous ? CONTINUOUS_RENAME_INTERVAL : RENAME_INTERVAL);
    const struct thread *first = tasks_thread(&recorder->tracker.tasks, process->pid);
    segment_list_process(&recorder->segment, process, first && first->name ? first->name : "");
    chain_build(&recorder->chain, process, stack, sample);
    journal_add(&recorder->segment.journal, sample);
    allocations_add_sample(&recorder->allocations, sample);
    recorder->part->samples++;
    if (recorder->segment.journal.unwritten.size >= FLUSH_SIZE)
        flush(recorder);
}

// Normally the recorder's caller ends a part before it is full. This is for a caller that stalls.
static bool is_part_full(struct recorder *recorder) {
    const struct journal *journal = &recorder->segment.journal;
    struct part *part = recorder->part;
    if (part->most_bytes && journal->header.data.size + journal->unwritten.size >= part->most_bytes)
        part->is_full = true;
    return part->is_full;
}

static void add_sample(struct recorder *recorder, const struct record *record,
                       const struct walked *walked) {
    // A wait that begins outside a part may end within one.
    if (!recorder->off_cpu && (!is_in_part(recorder, record->time) || is_part_full(recorder)))
        return;
    struct process *process = tracker_sampled_process(&recorder->tracker, record);
    if (!process) {
        // The process is outside the capture. Shorten its stack copies, which only slow it down.
        if (record->sample.copied_thread)
            copier_note_walk(recorder->source.copier, record, 0, false);
        return;
    }
    struct walked own;
    if (!walked || walked->state_serial != process_state(process)->serial) {
        walker_walk(&recorder->walker, process, record, &own);
        walked = &own;
    }
    walker_guide_copier(&recorder->walker, process, record, walked);
    if (recorder->off_cpu) {
        if (is_in_part(recorder, record->time))
            chain_name_early(&recorder->chain, process, &walked->stack, record->time);
        waits_add_sample(&recorder->waits, process, record, &walked->stack);
    } else {
        struct record stored = *record;
        recorder_store_sample(recorder, &stored, &walked->stack);
    }
}

// Writes a loss or throttle record under the target's pid. The kernel's own record names whichever
// process was running, which may be outside the capture.
static void add_gap(struct recorder *recorder, uint32_t type, uint64_t lost) {
    uint32_t pid = recorder->target;
    struct record gap = {.type = type, .pid = pid, .tid = pid, .time = recorder->tracker.time};
    gap.lost = lost;
    journal_add(&recorder->segment.journal, &gap);
    recorder->lost += lost;
    if (recorder->part)
        recorder->part->lost += lost;
    recorder->missed_records |= lost > 0;
}

// A process that takes the target's pid may exec too, and that says nothing of the target.
static void observe_target_pid(struct recorder *recorder, const struct record *record) {
    recorder->target_pid_is_reused |= record_is_new_process(record);
    recorder->target_has_execed |= record_is_exec(record) && !recorder->target_pid_is_reused;
}

void recorder_add_record(void *context, const struct record *record, const struct walked *walked) {
    struct recorder *recorder = context;
    if (recorder->off_cpu)
        waits_observe(&recorder->waits, record);
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        add_sample(recorder, record, walked);
        break;
    case PERF_RECORD_MMAP2:
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        if (record->pid && record->pid == recorder->target)
            observe_target_pid(recorder, record);
        tracker_observe(&recorder->tracker, record);
        if (recorder->off_cpu)
            waits_welcome(&recorder->waits, record);
        if (record->type == PERF_RECORD_MMAP2)
            walker_plan_early(&recorder->walker,
                              tasks_process(&recorder->tracker.tasks, record->pid));
        break;
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
        add_gap(recorder, PERF_RECORD_LOST, record->lost);
        break;
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE:
        recorder->tracker.time = record->time;
        add_gap(recorder, record->type, 0);
        break;
    default:
        break;
    }
}

static void drain(struct recorder *recorder, uint64_t horizon) {
    crew_begin_batch(&recorder->crew);
    source_drain(&recorder->source, horizon, (struct record_sink){crew_add, &recorder->crew});
    crew_end_batch(&recorder->crew);
}

void recorder_publish(struct recorder *recorder) {
    struct recorder_status *status = &recorder->status;
    pthread_mutex_lock(&recorder->lock);
    struct part *part = recorder->part;
    if (part) {
        part->status.written_to = part->written_to;
        part->status.samples = part->samples;
        part->status.lost = part->lost;
        part->status.is_full = part->is_full;
        part->status.allocations = recorder->allocations.totals;
        part->status.switches = recorder->waits.switches;
        part->status.segment_count = part->segment_count;
        part->status.unwritten = recorder->segment.journal.unwritten.size;
    }
    status->target_has_execed = recorder->target_has_execed;
    status->disk_is_full = recorder->segment.disk_is_full;
    status->unwinders = recorder->crew.walkers_used;
    status->failure = recorder->failure;
    status->probe_problem = recorder->allocations.problem;
    memcpy(status->problems, recorder->walker.problems, sizeof status->problems);
    recorder->processes.count = 0;
    runtime_set present = 0;
    uint64_t digest = 0;
    id_map_each (slot, &recorder->tracker.tasks.processes) {
        const struct process *process = slot->pointer;
        present |= process->runtimes;
        if (recorder->is_continuous && !process->state)
            continue;
        vector_push(&recorder->processes,
                    (struct sampled_process){process->pid, process->runtimes});
        digest += (uint64_t)id_hash(process->pid) * (2 * process->runtimes + 1);
    }
    for (size_t index = 0; index < PARTS_KEPT && digest != recorder->processes_digest; index++)
        eventfd_write(recorder->parts[index].news_fd, 1);
    recorder->processes_digest = digest;
    status->is_deserted = recorder->tracker.tasks.running_threads == 0;
    pthread_mutex_unlock(&recorder->lock);
    recorder->has_readable_runtime = present & recorder->walker.readable;
}

static void read_usage(struct recorder *recorder) {
    usage_read(&recorder->usage, &recorder->tracker.tasks);
}

// Writes the newest reading of the counters with everything else.
static void flush_with_usage(struct recorder *recorder) {
    usage_take_row(&recorder->usage, &recorder->segment.usage);
    flush(recorder);
}

// All records up to `time` must have been drained.
static void begin_segment(struct recorder *recorder, struct segment_files files, uint64_t time) {
    keep_first_failure(recorder, segment_open(&recorder->segment, files, &recorder->source.attr));
    recorder->part->segment_count++;
    recorder->chain.segment_start = time;
    if (!recorder->source.attr.exclude_kernel)
        kernel_frames_begin_segment(&recorder->chain.kernel);
    tracker_restate(&recorder->tracker, time);
}

static void begin_part(struct recorder *recorder, struct part *part) {
    recorder->part = part;
    recorder->chain.binaries = recorder->keeps_binaries ? &part->binaries : NULL;
    recorder->waits.start = part->start;
    recorder->waits.switches = (struct switch_counts){0};
    recorder->next_usage = part->start + USAGE_INTERVAL;
    recorder->next_flush = part->start + FLUSH_INTERVAL;
    begin_segment(recorder, part->files, part->start);
    part->files = NO_SEGMENT_FILES;
    allocations_begin_part(&recorder->allocations);
    read_usage(recorder);
    flush_with_usage(recorder);
}

static void end_part(struct recorder *recorder, bool is_last) {
    struct part *part = recorder->part;
    allocations_read_counts(&recorder->allocations);
    read_usage(recorder);
    // The last samples count up to that reading of the CPU counters, so that the two can be
    // compared.
    uint64_t now = clock_now();
    if (now < part->deadline || (is_last && part->status.number == 1))
        part->deadline = now;
    if (is_last && !recorder->off_cpu)
        source_enable(&recorder->source, false);
    drain(recorder, part->deadline);
    if (is_last && recorder->off_cpu)
        waits_read_last(&recorder->waits, &recorder->source, part->deadline);
    waits_cut(&recorder->waits, part->deadline);
    recorder->waits.start = WAITS_UNCOUNTED;

    // A loss is reported only when the next record fits, and at the end none comes.
    uint64_t lost = is_last ? source_lost(&recorder->source) : 0;
    if (lost > recorder->lost)
        add_gap(recorder, PERF_RECORD_LOST, lost - recorder->lost);
    flush_with_usage(recorder);
    recorder_publish(recorder);
    segment_close(&recorder->segment);
    recorder->part = NULL;
    double counted_share = source_counted_share(&recorder->source);
    pthread_mutex_lock(&recorder->lock);
    part->status.counted_share = counted_share;
    part->status.end = part->deadline;
    pthread_mutex_unlock(&recorder->lock);
}

struct part *recorder_queued_part(struct recorder *recorder) {
    pthread_mutex_lock(&recorder->lock);
    bool is_queued = recorder->parts_added > recorder->parts_begun;
    pthread_mutex_unlock(&recorder->lock);
    return is_queued ? &recorder->parts[(recorder->parts_begun + 1) % PARTS_KEPT] : NULL;
}

void recorder_take_part(struct recorder *recorder, struct part *part) {
    pthread_mutex_lock(&recorder->lock);
    recorder->parts_begun++;
    pthread_mutex_unlock(&recorder->lock);
    begin_part(recorder, part);
}

static void cut_if_asked(struct recorder *recorder, uint64_t time) {
    pthread_mutex_lock(&recorder->lock);
    struct segment_files files = recorder->next_segment;
    recorder->next_segment = NO_SEGMENT_FILES;
    pthread_mutex_unlock(&recorder->lock);
    if (files.journal < 0)
        return;
    waits_cut(&recorder->waits, time);
    flush(recorder);
    begin_segment(recorder, files, time);
}

// Each cgroup that is added during the capture has its own event group, numbered by its descriptor.
static uint64_t group_of(int directory) {
    return (uint64_t)directory + 1;
}

static bool is_removed(int cgroup) {
    return faccessat(cgroup, "cgroup.procs", F_OK, 0) < 0 && (errno == ENOENT || errno == ENODEV);
}

static void take_new_cgroups(struct recorder *recorder) {
    pthread_mutex_lock(&recorder->lock);
    new_cgroups taken = recorder->new_cgroups;
    recorder->new_cgroups = (new_cgroups){0};
    pthread_mutex_unlock(&recorder->lock);
    vector_each (added, &taken) {
        struct error *error =
            source_add_cgroup(&recorder->source, added->directory, group_of(added->directory));
        if (error && is_removed(added->directory))
            error_free(error);
        else
            keep_first_failure(recorder, error);
        vector_push(&recorder->tracker.cgroups, added->directory);
        usage_add_file(&recorder->usage, added->usage_file);
        free(added->usage_file);
    }
    if (taken.count)
        tracker_rescan(&recorder->tracker);
    vector_free(&taken);
}

static void drop_removed_cgroups(struct recorder *recorder) {
    size_t kept = 0;
    vector_each (directory, &recorder->tracker.cgroups) {
        if (is_removed(*directory)) {
            source_detach(&recorder->source, group_of(*directory));
            release_fd(directory);
        } else {
            recorder->tracker.cgroups.items[kept++] = *directory;
        }
    }
    recorder->tracker.cgroups.count = kept;
}

static bool is_due(uint64_t *next, uint64_t now, uint64_t interval) {
    if (now < *next)
        return false;
    *next += (now - *next) / interval * interval + interval;
    return true;
}

static void do_chores(struct recorder *recorder, uint64_t now) {
    if (modules_take_news(&recorder->tracker.modules))
        tracker_rescan(&recorder->tracker);
    allocations_tend(&recorder->allocations);
    waits_catch_up(&recorder->waits, now - SETTLING_TIME);
    // A reading is written only once a second. The others are in case the target ends meanwhile.
    bool reads_often = !recorder->is_continuous;
    if (reads_often ? is_due(&recorder->next_usage, now, USAGE_INTERVAL)
                    : now >= recorder->next_flush)
        read_usage(recorder);
    if (is_due(&recorder->next_flush, now, FLUSH_INTERVAL)) {
        if (recorder->missed_records)
            tracker_rescan(&recorder->tracker);
        recorder->missed_records = false;
        flush_with_usage(recorder);
        if (recorder->part) {
            recorder->part->written_to = now - SETTLING_TIME;
            cut_if_asked(recorder, now - SETTLING_TIME);
        }
    }
    take_new_cgroups(recorder);
    if (is_due(&recorder->next_eviction, now, EVICTION_INTERVAL)) {
        drop_removed_cgroups(recorder);
        if (!recorder->is_continuous ||
            is_due(&recorder->next_roll_call, now, CONTINUOUS_ROLL_CALL_INTERVAL))
            tracker_notice_missed_exits(&recorder->tracker);
        tracker_evict(&recorder->tracker, now);
    }
}

// A part with no end of its own ends where the next one starts.
static void settle_deadline(struct recorder *recorder) {
    const struct part *next = recorder_queued_part(recorder);
    if (next && recorder->part && recorder->part->deadline == NEVER)
        recorder->part->deadline = next->start;
}

// When the current part ends or the queued one begins, and all earlier records have arrived.
static uint64_t next_boundary(struct recorder *recorder) {
    const struct part *part = recorder->part ? recorder->part : recorder_queued_part(recorder);
    if (!part || (recorder->part && part->deadline == NEVER))
        return NEVER;
    return (recorder->part ? part->deadline : part->start) + SETTLING_TIME;
}

static void wait_for_work(struct recorder *recorder) {
    bool is_hasty = recorder->has_readable_runtime || recorder->off_cpu ||
                    (recorder->launched && recorder->walker.readable);
    uint64_t interval = is_hasty ? recorder->runtime_drain_interval : DRAIN_INTERVAL;
    uint64_t boundary = next_boundary(recorder), now = clock_now();
    if (recorder->launched && is_hasty && !recorder->has_readable_runtime && recorder->part &&
        now < recorder->part->start + LAUNCH_TIME)
        interval = LAUNCH_DRAIN_INTERVAL;
    uint64_t left = boundary > now ? boundary - now : 0;
    source_wait(&recorder->source, recorder->wake_fd, left < interval ? left : interval);
}

void *recorder_run(void *context) {
    struct recorder *recorder = context;
    for (;;) {
        wait_for_work(recorder);
        uint64_t now = clock_now();
        settle_deadline(recorder);
        bool is_at_boundary = now >= next_boundary(recorder);
        if (recorder->must_stop || recorder->failure || recorder->segment.disk_is_full ||
            (is_at_boundary && recorder->part && !recorder->part->has_successor))
            break;
        if (!is_at_boundary) {
            drain(recorder, now - SETTLING_TIME);
            do_chores(recorder, now);
            crew_adapt(&recorder->crew, clock_now());
            if (recorder->is_continuous && recorder->next_publication == recorder->next_flush)
                continue;
            recorder->next_publication = recorder->next_flush;
        } else if (recorder->part) {
            end_part(recorder, false);
        } else {
            struct part *part = recorder_queued_part(recorder);
            drain(recorder, part->start);
            recorder_take_part(recorder, part);
        }
        recorder_publish(recorder);
    }
    if (recorder->part)
        end_part(recorder, true);
    allocations_stop(&recorder->allocations);
    source_stop(&recorder->source);
    crew_close(&recorder->crew);
    return NULL;
}

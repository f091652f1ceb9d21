#include "capture/recorder.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "source/attachment.h"
#include "capture/frame_pointers.h"
#include "capture/thread_names.h"
#include "capture/tracker.h"
#include "capture/usage.h"
#include "capture/waits.h"
#include "symbols/tsv.h"

#define DRAIN_INTERVAL (100 * NS_PER_MILLISECOND)
// What a JVM unloads between a sample and its unwinding cannot be named, nor what it leaves at its
// exit. But at a low rate, waking up is most of the cost.
#define JVM_DRAIN_INTERVAL (20 * NS_PER_MILLISECOND)
#define SLOW_JVM_DRAIN_INTERVAL (50 * NS_PER_MILLISECOND)
#define SLOW_FREQUENCY 200
#define USAGE_INTERVAL (250 * NS_PER_MILLISECOND)
#define FLUSH_INTERVAL NS_PER_SECOND
// A record is stamped a little before it appears, so another CPU may still deliver an older one.
#define SETTLING_TIME (2 * NS_PER_MILLISECOND)

enum {
    FLUSH_SIZE = 512 * 1024,
    DISK_SLACK = 256 * 1024,
    STACK_COPY_SIZE = 65528, // the most that the kernel takes
};

struct recorder {
    struct sampler sampler;
    struct tracker tracker;
    struct chain chain;
    struct frame_pointer_rules frame_pointers;
    struct stack_copies stack_copies;
    struct waits waits;
    struct journal journal;
    struct tsv_writer names;
    struct usage_log usage;
    struct error *failure;
    uint64_t start, deadline, drain_interval;
    uint64_t samples, lost;
    bool missed_records, in_series, disk_is_full;
    bool target_has_execed, target_pid_is_reused;
    bool off_cpu, omits_kernel_frames;
    int reserve_fd;
    unsigned journal_count;

    pthread_t thread;
    bool thread_runs;
    int wake_fd;
    atomic_bool must_stop;
    atomic_int next_journal_fd;

    pthread_mutex_t lock; // guards the two below
    struct recorder_status status;
    id_list pids;
};

static void keep_first_failure(struct recorder *recorder, struct error *error) {
    if (recorder->failure)
        error_free(error);
    else
        recorder->failure = error;
}

static void make_room(struct recorder *recorder) {
    struct statvfs disk;
    size_t needed = recorder->journal.unwritten.size + recorder->names.rows.size + DISK_SLACK;
    if (fstatvfs(recorder->journal.fd, &disk) < 0 || !disk.f_blocks ||
        disk.f_bavail * disk.f_frsize >= needed)
        return;
    recorder->disk_is_full = true;
    if (ftruncate(recorder->reserve_fd, 0) < 0)
        keep_first_failure(recorder, error_errno("cannot make room on a full disk"));
}

// Names go first, so that no sample on disk lacks its own.
static void flush(struct recorder *recorder) {
    make_room(recorder);
    keep_first_failure(recorder, tsv_writer_flush(&recorder->names));
    if (!recorder->failure)
        keep_first_failure(recorder, journal_flush(&recorder->journal));
}

static void switch_journal(struct recorder *recorder) {
    int fd = atomic_exchange(&recorder->next_journal_fd, -1);
    if (fd < 0)
        return;
    flush(recorder);
    close(recorder->journal.fd);
    journal_free(&recorder->journal);
    keep_first_failure(recorder, journal_start(&recorder->journal, fd, &recorder->sampler.attr));
    recorder->journal_count++;
}

static void store_sample(void *context, const struct record *sample) {
    struct recorder *recorder = context;
    journal_add(&recorder->journal, sample);
    recorder->samples++;
    if (recorder->journal.unwritten.size >= FLUSH_SIZE)
        flush(recorder);
}

static void add_sample(struct recorder *recorder, const struct record *record) {
    // A wait that begins before the start may end after it.
    if ((record->time < recorder->start && !recorder->off_cpu) || record->time > recorder->deadline)
        return;
    struct process *process = tracker_sampled_process(&recorder->tracker, record);
    if (!process)
        return;
    struct chain *chain = &recorder->chain;
    struct record stored = *record;
    if (recorder->omits_kernel_frames)
        stored.misc = PERF_RECORD_MISC_USER;
    size_t first_user_frame = chain_begin(chain, process, &stored);
    if (recorder->sampler.attr.sample_stack_user)
        stack_copies_unwind(&recorder->stack_copies, chain, record);
    else
        frame_pointers_follow(
            chain, record, first_user_frame,
            stack_copies_skipped_caller(&recorder->stack_copies, process, record, first_user_frame),
            &recorder->frame_pointers);
    thread_names_update(&recorder->tracker, stack_copies_java_threads(process), record);

    if (sample_is_in_kernel(&stored))
        stored.sample.ip = kernel_frames_disguise(&chain->kernel, record->sample.ip);
    stored.sample.chain = chain->entries.items;
    stored.sample.chain_length = chain->entries.count;
    if (recorder->off_cpu)
        waits_keep_stack(&recorder->waits, record);
    else
        store_sample(recorder, &stored);
}

// These records name whichever process was running, so they are written anew.
static void add_gap(struct recorder *recorder, uint32_t type, uint64_t lost) {
    uint32_t pid = recorder->usage.target_pid;
    struct record gap = {.type = type, .pid = pid, .tid = pid, .time = recorder->tracker.time};
    gap.lost = lost;
    journal_add(&recorder->journal, &gap);
    recorder->lost += lost;
    recorder->missed_records |= lost > 0;
}

// A process that takes the target's pid may exec too, and that says nothing of the target.
static void observe_target_pid(struct recorder *recorder, const struct record *record) {
    recorder->target_pid_is_reused |= record_is_new_process(record);
    recorder->target_has_execed |= record_is_exec(record) && !recorder->target_pid_is_reused;
}

static void add_record(void *context, const struct record *record) {
    struct recorder *recorder = context;
    if (sampler_is_duplicate(&recorder->sampler, record))
        return;
    if (record->time > recorder->deadline)
        waits_end_all(&recorder->waits, recorder->deadline);
    else if (record_is_switch(record) || record->type == PERF_RECORD_EXIT)
        waits_observe(&recorder->waits, record);
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        add_sample(recorder, record);
        break;
    case PERF_RECORD_MMAP2:
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        if (record->pid == recorder->usage.target_pid)
            observe_target_pid(recorder, record);
        tracker_observe(&recorder->tracker, record);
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
    stack_copies_begin_batch(&recorder->stack_copies);
    rings_drain(&recorder->sampler.rings, &recorder->sampler.attr, horizon,
                (struct record_sink){add_record, recorder});
}

static void publish(struct recorder *recorder, uint64_t end) {
    pthread_mutex_lock(&recorder->lock);
    recorder->status.samples = recorder->samples;
    recorder->status.lost = recorder->lost;
    recorder->status.end = end;
    recorder->status.journal_size =
        recorder->journal.header.data.size + recorder->journal.unwritten.size;
    recorder->status.journal_count = recorder->journal_count;
    recorder->status.target_has_execed = recorder->target_has_execed;
    recorder->status.disk_is_full = recorder->disk_is_full;
    recorder->status.failure = recorder->failure;
    recorder->status.jvm_problem = recorder->stack_copies.jvm_problem;
    recorder->pids.count = 0;
    id_map_each (slot, &recorder->tracker.tasks.processes)
        vector_push(&recorder->pids, (uint32_t)slot->key);
    pthread_mutex_unlock(&recorder->lock);
}

static bool is_due(uint64_t *next, uint64_t now, uint64_t interval) {
    if (now < *next)
        return false;
    *next += (now - *next) / interval * interval + interval;
    return true;
}

static void finish(struct recorder *recorder) {
    // Samples count up to the last reading of the CPU counters, so that the two can be compared.
    usage_log_read(&recorder->usage, &recorder->tracker.tasks);
    if (!recorder->in_series || clock_now() < recorder->deadline)
        recorder->deadline = clock_now();
    sampler_enable(&recorder->sampler, false);
    drain(recorder, UINT64_MAX);
    waits_end_all(&recorder->waits, recorder->deadline);

    // A loss is reported only when the next record fits, and at the end none comes.
    uint64_t lost = sampler_lost(&recorder->sampler);
    if (lost > recorder->lost)
        add_gap(recorder, PERF_RECORD_LOST, lost - recorder->lost);
    flush(recorder);
    keep_first_failure(recorder, usage_log_write(&recorder->usage));
    sampler_close(&recorder->sampler);
    publish(recorder, recorder->deadline);
}

// The one before in the series is still sampling.
static void await_start(struct recorder *recorder) {
    for (uint64_t now; (now = clock_now()) < recorder->start && !recorder->must_stop;) {
        drain(recorder, now - SETTLING_TIME);
        uint64_t left = recorder->start - now;
        rings_wait(&recorder->sampler.rings, recorder->wake_fd,
                   left < JVM_DRAIN_INTERVAL ? left : JVM_DRAIN_INTERVAL);
    }
    usage_log_read(&recorder->usage, &recorder->tracker.tasks);
    keep_first_failure(recorder, usage_log_write(&recorder->usage));
}

static void *run(void *context) {
    struct recorder *recorder = context;
    uint64_t next_usage = recorder->start + USAGE_INTERVAL;
    uint64_t next_flush = recorder->start + FLUSH_INTERVAL;
    uint64_t interval = recorder->drain_interval;

    if (!recorder->usage.readings.count)
        await_start(recorder);
    for (;;) {
        uint64_t now = clock_now();
        uint64_t left = recorder->deadline > now ? recorder->deadline - now : 0;
        rings_wait(&recorder->sampler.rings, recorder->wake_fd, left < interval ? left : interval);
        now = clock_now();
        if (now >= recorder->deadline || recorder->must_stop || recorder->failure ||
            recorder->disk_is_full)
            break;
        drain(recorder, now - SETTLING_TIME);
        if (modules_take_news(&recorder->tracker.modules))
            tracker_rescan(&recorder->tracker);
        if (is_due(&next_usage, now, USAGE_INTERVAL))
            usage_log_read(&recorder->usage, &recorder->tracker.tasks);
        if (is_due(&next_flush, now, FLUSH_INTERVAL)) {
            if (recorder->missed_records)
                tracker_rescan(&recorder->tracker);
            recorder->missed_records = false;
            flush(recorder);
            keep_first_failure(recorder, usage_log_write(&recorder->usage));
        }
        switch_journal(recorder);
        publish(recorder, 0);
    }
    finish(recorder);
    return NULL;
}

static uint64_t choose_drain_interval(const struct recorder_settings *settings) {
    if (!settings->unwinding.walks_hotspot && !settings->unwinding.reads_openj9_headers)
        return DRAIN_INTERVAL;
    bool is_slow = settings->sampler.frequency < SLOW_FREQUENCY && !settings->sampler.off_cpu;
    return is_slow && !settings->launched ? SLOW_JVM_DRAIN_INTERVAL : JVM_DRAIN_INTERVAL;
}

static struct recorder *recorder_new(const struct recorder_settings *settings) {
    uint32_t target = settings->pids.items[0];
    struct recorder *recorder = xcalloc(1, sizeof *recorder);
    pthread_mutex_init(&recorder->lock, NULL);
    recorder->wake_fd = eventfd(0, EFD_CLOEXEC);
    recorder->journal.fd = fcntl(settings->journal_fd, F_DUPFD_CLOEXEC, 0);
    recorder->journal_count = 1;
    recorder->drain_interval = choose_drain_interval(settings);
    recorder->next_journal_fd = -1;
    recorder->in_series = settings->in_series;
    recorder->reserve_fd = fcntl(settings->reserve_fd, F_DUPFD_CLOEXEC, 0);
    recorder->names.fd = fcntl(settings->names_fd, F_DUPFD_CLOEXEC, 0);
    recorder->usage = (struct usage_log){
        .fd = fcntl(settings->usage_fd, F_DUPFD_CLOEXEC, 0),
        .target_pid = target,
        .counts_children = settings->follows_children,
    };
    recorder->tracker = (struct tracker){
        .tasks = {.release_state = process_state_free},
        .journal = &recorder->journal,
        .follows_children = settings->follows_children,
        .awaited_exec = settings->launched ? target : 0,
        .time = clock_now(),
    };
    modules_open(&recorder->tracker.modules, target);
    vector_each (folder, &settings->debug_folders)
        modules_add_debug_folder(&recorder->tracker.modules, *folder);
    recorder->chain.namer.sink = tsv_writer_sink(&recorder->names);
    recorder->frame_pointers = (struct frame_pointer_rules){
        .depth_limit = (size_t)proc_sysctl("kernel/perf_event_max_stack", PERF_MAX_STACK_DEPTH),
        .stop_at_jit = settings->unwinding.stop_at_jit,
    };
    recorder->stack_copies.rules = settings->unwinding;
    recorder->off_cpu = settings->sampler.off_cpu;
    recorder->omits_kernel_frames = settings->omits_kernel_frames;
    recorder->waits = (struct waits){
        .tracker = &recorder->tracker, .chain = &recorder->chain, .sink = {store_sample, recorder}};
    return recorder;
}

static struct error *begin(struct recorder *recorder, const struct recorder_settings *settings) {
    struct sampler *sampler = &recorder->sampler;
    if (recorder->wake_fd < 0 || recorder->usage.fd < 0)
        return error_new("EMFILE", "out of descriptors");
    struct sampler_settings wanted = settings->sampler;
    wanted.registers = settings->copies_stacks ? SAMPLED_REGISTERS : CHAIN_REGISTERS;
    wanted.stack_copy = settings->copies_stacks ? STACK_COPY_SIZE : 0;
    TRY(sampler_open(sampler, &wanted));
    TRY(attachment_make(sampler, settings->cgroup, &settings->pids));
    TRY(journal_start(&recorder->journal, recorder->journal.fd, &sampler->attr));
    TRY(usage_log_start(&recorder->usage));

    if (!sampler->attr.exclude_kernel)
        kernel_frames_open(&recorder->chain.kernel, recorder->chain.namer.sink, &recorder->journal);
    for (size_t index = 0; !settings->launched && index < settings->pids.count; index++) {
        struct process *process =
            tracker_add_process(&recorder->tracker, settings->pids.items[index]);
        if (settings->unwinding.walks_hotspot)
            stack_copies_prepare(&recorder->stack_copies, process);
    }

    sampler_enable(sampler, true);
    // Whatever changed between the first scan and the first record.
    tracker_rescan(&recorder->tracker);
    if (recorder->off_cpu)
        waits_find_blocked(&recorder->waits);
    uint64_t now = clock_now();
    recorder->start = settings->not_before > now ? settings->not_before : now;
    recorder->waits.start = recorder->start;
    recorder->deadline = settings->duration ? recorder->start + settings->duration : UINT64_MAX;
    if (recorder->start == now)
        usage_log_read(&recorder->usage, &recorder->tracker.tasks);
    TRY(usage_log_write(&recorder->usage));

    recorder->status = (struct recorder_status){
        .start = recorder->start,
        .per_thread = sampler->per_thread,
        .samples_kernel = !sampler->attr.exclude_kernel,
        .ring_memory = sampler->rings.size * sampler->rings.all.count,
        .rings_hit_lock_limit = sampler->rings.hit_lock_limit,
    };
    publish(recorder, 0);
    recorder->thread_runs = thread_start(&recorder->thread, run, recorder);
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

struct recorder_status recorder_status(struct recorder *recorder) {
    pthread_mutex_lock(&recorder->lock);
    struct recorder_status status = recorder->status;
    pthread_mutex_unlock(&recorder->lock);
    return status;
}

void recorder_list_processes(struct recorder *recorder, id_list *pids) {
    pthread_mutex_lock(&recorder->lock);
    vector_each (pid, &recorder->pids)
        vector_push(pids, *pid);
    pthread_mutex_unlock(&recorder->lock);
}

void recorder_switch_journal(struct recorder *recorder, int fd) {
    int untaken = atomic_exchange(&recorder->next_journal_fd, fcntl(fd, F_DUPFD_CLOEXEC, 0));
    release_fd(&untaken);
}

const struct modules *recorder_modules(const struct recorder *recorder) {
    return recorder->thread_runs ? NULL : &recorder->tracker.modules;
}

void recorder_stop(struct recorder *recorder) {
    if (!recorder->thread_runs)
        return;
    recorder->must_stop = true;
    eventfd_write(recorder->wake_fd, 1);
    pthread_join(recorder->thread, NULL);
    recorder->thread_runs = false;
}

void recorder_free(struct recorder *recorder) {
    recorder_stop(recorder);
    sampler_close(&recorder->sampler);
    stack_copies_free(&recorder->stack_copies);
    waits_free(&recorder->waits);
    tracker_free(&recorder->tracker);
    chain_free(&recorder->chain);
    release_fd(&recorder->journal.fd);
    release_fd(&recorder->names.fd);
    release_fd(&recorder->usage.fd);
    release_fd(&recorder->wake_fd);
    release_fd(&recorder->reserve_fd);
    recorder_switch_journal(recorder, -1);
    journal_free(&recorder->journal);
    tsv_writer_free(&recorder->names);
    usage_log_free(&recorder->usage);
    error_free(recorder->failure);
    vector_free(&recorder->pids);
    pthread_mutex_destroy(&recorder->lock);
    free(recorder);
}

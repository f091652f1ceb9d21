#include "bolt/watch.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/compare.h"
#include "base/memory.h"
#include "base/thread.h"
#include "bolt/followers.h"

#define NEVER UINT64_MAX
#define SHORTEST_PAUSE (NS_PER_MILLISECOND / 10)
#define LONGEST_PAUSE (3600 * NS_PER_SECOND)
#define TICK (500 * NS_PER_MILLISECOND)
#define VERIFY_PERIOD (5 * NS_PER_SECOND)
#define USUAL_EXEC_TIME (20 * NS_PER_MILLISECOND)
#define LONGEST_EXEC_TIME (5 * NS_PER_SECOND)
#define LONGEST_EXIT_TIME (60 * NS_PER_SECOND)

enum {
    MOST_CRASHES = 1024,
    // Scans of /proc are this many times their own cost apart.
    PROMPTED_SCAN_SPACING = 100,
    PERIODIC_SCAN_SPACING = 2000,
};

struct watch {
    pthread_t thread;
    pthread_mutex_t lock;
    bool thread_runs, stopping, only_followed;
    int wake, execs, crash_notices, any_input;
    struct followers followers;
    struct id_map starting; // pid -> when its exec was announced
    struct id_map suspects; // pid of a non-follower -> the time from which its crash counts
    crash_list crashes;
    struct error *problem;
    uint64_t next_wake, next_scan, earliest_scan, next_verify;
};

static void list_keys(const struct id_map *map, id_list *keys) {
    id_map_each (slot, map)
        vector_push(keys, (uint32_t)slot->key);
}

static void attach(struct watch *watch, uint32_t pid) {
    struct error *error = followers_attach(&watch->followers, pid, false);
    // A process that ends meanwhile can also be refused as EACCES.
    if (error && !watch->problem && strcmp(error->code, "ESRCH") != 0 &&
        watched_file_execution(&watch->followers.file, pid) == EXECUTES_FILE)
        watch->problem = error;
    else
        error_free(error);
    if (followers_find(&watch->followers, pid))
        id_map_set(&watch->suspects, pid, 0);
}

static void request_scan(struct watch *watch) {
    if (!watch->only_followed)
        watch->next_scan =
            lesser(watch->next_scan, greater(clock_now() + USUAL_EXEC_TIME, watch->earliest_scan));
}

static void drain(struct watch *watch) {
    struct followers *followers = &watch->followers;
    followers_drain(followers);
    if (followers->missed_records || clock_now() >= watch->next_verify) {
        bool missed = followers->missed_records;
        followers->missed_records = false;
        followers_verify(followers, missed);
        watch->next_verify = clock_now() + VERIFY_PERIOD;
        if (missed)
            request_scan(watch);
    }
    vector_each (pid, &followers->joined) {
        id_map_set(&watch->starting, *pid, 0);
        id_map_set(&watch->suspects, *pid, 0);
    }
    vector_each (pid, &followers->ended_members) {
        id_map_set(&watch->suspects, *pid, clock_now());
        vector_push(&followers->ended_others, *pid);
    }
    // The kernel takes the events from a process that gains privileges by its exec.
    vector_each (pid, &followers->ended_others)
        if (watched_file_execution(&followers->file, *pid) == EXECUTES_FILE)
            attach(watch, *pid);
    followers->joined.count = followers->ended_members.count = followers->ended_others.count = 0;
}

static void scan(struct watch *watch) {
    SCOPED(id_list_free) id_list pids = {0};
    uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    watched_file_scan(&watch->followers.file, &pids);
    uint64_t cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
    watch->earliest_scan = clock_now() + cost * PROMPTED_SCAN_SPACING;
    watch->next_scan =
        watch->execs < 0 ? clock_now() + greater(TICK, cost * PERIODIC_SCAN_SPACING) : NEVER;
    drain(watch); // shows which of them have inherited events
    vector_each (pid, &pids)
        attach(watch, *pid);
}

static void read_exec_notices(struct watch *watch) {
    SCOPED(id_list_free) id_list pids = {0};
    // A daemon can fork and leave before it is followed; only a scan finds its orphan.
    if (watch->execs >= 0 && (!exec_notices_read(watch->execs, &pids) || pids.count))
        request_scan(watch);
    vector_each (pid, &pids) {
        id_map_set(&watch->starting, *pid, clock_now());
        id_map_set(&watch->suspects, *pid, clock_now());
    }
}

// An exec is announced when the file is opened, before the process has become it.
static void check_starting(struct watch *watch) {
    SCOPED(id_list_free) id_list pids = {0};
    list_keys(&watch->starting, &pids);
    // A library is mapped by its loader, which any delay can hold up.
    uint64_t patience = watch->followers.file.is_library ? LONGEST_EXEC_TIME : USUAL_EXEC_TIME;
    vector_each (pid, &pids) {
        uint64_t age = clock_now() - id_map_get(&watch->starting, *pid);
        enum execution execution = watched_file_execution(&watch->followers.file, *pid);
        if (execution == EXECUTES_FILE)
            attach(watch, *pid);
        else if (execution == EXECUTES_OTHER && age > patience)
            id_map_set(&watch->suspects, *pid, 0); // its exec has failed, or was not the last
        const struct follower *follower = followers_find(&watch->followers, *pid);
        bool is_settled = follower ? follower->is_member : execution != EXECUTES_OTHER;
        if (is_settled || age > LONGEST_EXEC_TIME)
            id_map_set(&watch->starting, *pid, 0);
    }
}

static void judge_crash(struct watch *watch, struct crash crash) {
    const struct follower *follower = followers_find(&watch->followers, crash.pid);
    if (follower ? !follower->is_member : !id_map_get(&watch->suspects, crash.pid))
        return;
    vector_each (known, &watch->crashes)
        if (known->pid == crash.pid)
            return;
    if (watch->crashes.count < MOST_CRASHES)
        vector_push(&watch->crashes, crash);
}

// The notice of a crash comes after the process has given back its memory, which can take long.
static void clear_old_suspects(struct watch *watch) {
    SCOPED(id_list_free) id_list pids = {0};
    uint64_t now = clock_now();
    id_map_each (slot, &watch->suspects) {
        uint64_t age = now - slot->value;
        if (age > LONGEST_EXIT_TIME ||
            (age > TICK && kill((pid_t)slot->key, 0) < 0 && errno == ESRCH))
            vector_push(&pids, (uint32_t)slot->key);
    }
    vector_each (pid, &pids)
        id_map_set(&watch->suspects, *pid, 0);
}

// Effects are read before their causes, so that no crash is seen without the exec that led to it.
static void catch_up(struct watch *watch) {
    crash_list crashes = {0};
    if (watch->crash_notices >= 0)
        crash_notices_read(watch->crash_notices, &crashes);
    read_exec_notices(watch);
    drain(watch);
    vector_each (crash, &crashes)
        judge_crash(watch, *crash);
    vector_free(&crashes);
    clear_old_suspects(watch);
    check_starting(watch);
    if (clock_now() >= watch->next_scan)
        scan(watch);
}

static uint64_t next_duty(const struct watch *watch) {
    uint64_t now = clock_now();
    bool is_idle = !watch->followers.families.count && !watch->suspects.count;
    uint64_t next = lesser(watch->next_scan, is_idle ? NEVER : now + TICK);
    id_map_each (slot, &watch->starting)
        next = lesser(next, now + greater(SHORTEST_PAUSE, (now - slot->value) / 2));
    return next;
}

static void *run(void *context) {
    struct watch *watch = context;
    pthread_mutex_lock(&watch->lock);
    while (!watch->stopping) {
        catch_up(watch);
        watch->next_wake = next_duty(watch);
        uint64_t now = clock_now();
        uint64_t pause = lesser(greater(watch->next_wake, now) - now, LONGEST_PAUSE);
        pthread_mutex_unlock(&watch->lock);
        source_wait(&watch->followers.source, watch->any_input, pause);
        eventfd_t ignored;
        eventfd_read(watch->wake, &ignored);
        pthread_mutex_lock(&watch->lock);
    }
    pthread_mutex_unlock(&watch->lock);
    return NULL;
}

static void enter(struct watch *watch) {
    pthread_mutex_lock(&watch->lock);
    catch_up(watch);
}

static void leave(struct watch *watch) {
    if (next_duty(watch) < watch->next_wake)
        eventfd_write(watch->wake, 1);
    pthread_mutex_unlock(&watch->lock);
}

static struct error *start(struct watch *watch, const struct watch_settings *settings) {
    TRY(followers_open(&watch->followers, settings->path, settings->frequency));
    watch->followers.file.is_library = settings->is_library;
    source_enable(&watch->followers.source, settings->sampling);
    watch->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    watch->any_input = epoll_create1(EPOLL_CLOEXEC);
    if (watch->wake < 0 || watch->any_input < 0)
        return error_errno("cannot start the collector");
    watch->crash_notices = crash_notices_open();
    if (!watch->only_followed)
        watch->execs = exec_notices_open(watch->followers.file.fd, settings->is_library);
    int inputs[] = {watch->wake, watch->crash_notices, watch->execs};
    for (size_t index = 0; index < COUNT_OF(inputs); index++) {
        struct epoll_event readable = {.events = EPOLLIN};
        if (inputs[index] >= 0 &&
            epoll_ctl(watch->any_input, EPOLL_CTL_ADD, inputs[index], &readable) < 0)
            return error_errno("cannot start the collector");
    }
    if (!watch->only_followed)
        scan(watch);

    watch->thread_runs = thread_start(&watch->thread, run, watch);
    return watch->thread_runs ? NULL : error_errno("cannot start the collector's thread");
}

struct error *watch_open(const struct watch_settings *settings, struct watch **opened) {
    struct watch *watch = xcalloc(1, sizeof *watch);
    pthread_mutex_init(&watch->lock, NULL);
    watch->wake = watch->execs = watch->crash_notices = watch->any_input = -1;
    watch->only_followed = settings->only_followed;
    watch->next_scan = NEVER;
    struct error *error = start(watch, settings);
    if (error)
        watch_close(watch);
    else
        *opened = watch;
    return error;
}

void watch_close(struct watch *watch) {
    if (watch->thread_runs) {
        pthread_mutex_lock(&watch->lock);
        watch->stopping = true;
        pthread_mutex_unlock(&watch->lock);
        eventfd_write(watch->wake, 1);
        pthread_join(watch->thread, NULL);
    }
    followers_close(&watch->followers);
    crash_notices_close(watch->crash_notices);
    release_fd(&watch->execs);
    release_fd(&watch->wake);
    release_fd(&watch->any_input);
    id_map_free(&watch->starting);
    id_map_free(&watch->suspects);
    vector_free(&watch->crashes);
    error_free(watch->problem);
    pthread_mutex_destroy(&watch->lock);
    free(watch);
}

struct error *watch_follow(struct watch *watch, uint32_t pid) {
    enter(watch);
    struct error *error = followers_attach(&watch->followers, pid, true);
    leave(watch);
    return error;
}

void watch_set_sampling(struct watch *watch, bool enabled) {
    enter(watch);
    source_enable(&watch->followers.source, enabled);
    leave(watch);
}

uint64_t watch_take_counts(struct watch *watch, struct id_map *counts) {
    enter(watch);
    uint64_t lost = watch->followers.lost;
    *counts = watch->followers.counts;
    watch->followers.counts = (struct id_map){0};
    watch->followers.lost = 0;
    leave(watch);
    return lost;
}

void watch_take_tallies(struct watch *watch, struct tallies *tallies) {
    enter(watch);
    tallies_take(&watch->followers.tallies, tallies);
    leave(watch);
}

void watch_take_branches(struct watch *watch, struct branch_counts *branches) {
    enter(watch);
    *branches = watch->followers.branches;
    watch->followers.branches = (struct branch_counts){0};
    leave(watch);
}

void watch_take_crashes(struct watch *watch, crash_list *crashes) {
    enter(watch);
    *crashes = watch->crashes;
    watch->crashes = (crash_list){0};
    vector_each (crash, crashes)
        id_map_set(&watch->suspects, crash->pid, 0); // more of its threads may follow
    leave(watch);
}

struct error *watch_take_problem(struct watch *watch) {
    enter(watch);
    struct error *problem = watch->problem;
    watch->problem = NULL;
    leave(watch);
    return problem;
}

size_t watch_process_count(struct watch *watch) {
    enter(watch);
    size_t count = followers_member_count(&watch->followers);
    leave(watch);
    return count;
}

uint64_t watch_cpu_time(struct watch *watch) {
    enter(watch);
    followers_measure(&watch->followers);
    uint64_t cpu_time = watch->followers.cpu_time;
    leave(watch);
    return cpu_time;
}

bool watch_sees_crashes(const struct watch *watch) {
    return watch->crash_notices >= 0;
}

bool watch_sees_execs(const struct watch *watch) {
    return watch->execs >= 0;
}

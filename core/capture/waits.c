#include "capture/waits.h"

#include "base/clock.h"
#include "base/memory.h"
#include "capture/queue_time.h"
#include "capture/sleepers.h"

// The stack of a long wait may be read from user space. That of a very long wait always is.
#define LONG_WAIT (5 * NS_PER_MILLISECOND)
#define VERY_LONG_WAIT (200 * NS_PER_MILLISECOND)
// How long such reading may delay the next drain of the ring buffers.
#define READING_TIME (20 * NS_PER_MILLISECOND)
#define FIRST_READING_TIME (200 * NS_PER_MILLISECOND)
#define LAST_READING_TIME (2 * NS_PER_SECOND)
// The pause for each counter read. It is far longer than a read, which bounds jitprof's CPU use.
#define PAUSE_FOR_EACH_READING (NS_PER_MILLISECOND / 5)

enum {
    LONG_WAITS_READ = 16, // after one drain
    SLEEPERS_AT_ONCE = 128,
};

enum place {
    RUNNABLE, // it has not been seen yet whether it has a CPU
    RUNNING,
    PREEMPTED,
    BLOCKED,
};

struct taken_stack {
    struct kept_stack *stack;
    const struct symbol *state; // NULL where the kernel has not said why the thread is blocked
};

struct followed {
    uint32_t pid, tid, cpu;
    enum place place;
    uint64_t since;
    bool was_found_so;           // it was there before the capture
    struct taken_stack current;  // of the present absence
    struct taken_stack upcoming; // sampled just before the record that begins the next
    uint64_t upcoming_time;

    // A stack that was read from user space counts once the records show that it slept throughout.
    struct taken_stack found;
    uint64_t found_from, found_until;
    bool was_read; // in the present wait
    uint64_t thread_pointer;

    struct cpu_limit *limit;
    uint64_t group_idle, throttled; // the limit's figures at `since`
    struct queue_time queue;
    struct ledger ledger;
};

static void drop(struct taken_stack *taken) {
    kept_stack_release(&taken->stack);
    taken->state = NULL;
}

static void followed_free(struct followed *thread) {
    drop(&thread->current);
    drop(&thread->upcoming);
    drop(&thread->found);
    vector_each (held, &thread->queue.held)
        kept_stack_release(&held->absence.stack);
    vector_free(&thread->queue.held);
    ledger_free(&thread->ledger);
    free(thread);
}

void waits_free(struct waits *waits) {
    id_map_each (slot, &waits->threads)
        followed_free(slot->pointer);
    id_map_free(&waits->threads);
    cpu_limits_free(&waits->limits);
    blocked_states_free(&waits->states);
}

static void move(struct followed *thread, enum place place, uint64_t time) {
    if ((thread->place == RUNNING) != (place == RUNNING))
        cpu_limit_note_switch(thread->limit, time, place == RUNNING);
    thread->place = place;
    thread->since = time;
    thread->was_found_so = thread->was_read = false;
    thread->group_idle = cpu_limit_idle_time(thread->limit, time);
    thread->throttled = thread->limit ? thread->limit->throttled : 0;
    drop(&thread->current);
}

static bool is_alive(const struct waits *waits, uint32_t pid, uint32_t tid) {
    const struct thread *thread = tasks_thread(waits->tasks, tid);
    return thread && !thread->exited && thread->pid == pid && tasks_process(waits->tasks, pid);
}

// Returns the thread's state, creating it if needed. Returns NULL for a thread that is exiting or
// is outside the capture. A new thread has the CPU limit of `creator`, which may be NULL.
static struct followed *follow(struct waits *waits, const struct record *record,
                               const struct followed *creator) {
    if (!is_alive(waits, record->pid, record->tid))
        return NULL;
    struct followed *thread = id_map_get_pointer(&waits->threads, record->tid);
    if (thread)
        return thread;
    thread = xcalloc(1, sizeof *thread);
    thread->pid = record->pid;
    thread->tid = record->tid;
    thread->limit =
        creator ? creator->limit : id_map_get_pointer(&waits->limits.by_pid, record->pid);
    thread->ledger.unknown_state = waits->marks_states ? &STATE_BLOCKED : NULL;
    move(thread, RUNNABLE, record->time);
    id_map_set_pointer(&waits->threads, record->tid, thread);
    return thread;
}

// Its process is NULL once that is gone.
static struct payee payee_of(const struct waits *waits, const struct followed *thread) {
    return (struct payee){waits->report, waits->context, tasks_process(waits->tasks, thread->pid),
                          thread->tid, thread->cpu};
}

// The part of an interval that lies in the capture.
static uint64_t counted(const struct waits *waits, uint64_t since, uint64_t end) {
    since = since > waits->start ? since : waits->start;
    return end > since ? end - since : 0;
}

static void report(struct waits *waits, struct followed *thread, struct absence absence) {
    uint64_t since = absence.end - absence.length;
    for (size_t kind = 0; kind < TIME_KINDS; kind++) {
        uint64_t end = since + absence.parts[kind];
        absence.parts[kind] = counted(waits, since, end);
        since = end;
    }
    struct payee payee = payee_of(waits, thread);
    if (payee.process)
        ledger_add_absence(&thread->ledger, &payee, &absence);
}

// The present absence, as far as `end`. It borrows the thread's stack.
static struct held_absence absence_up_to(const struct waits *waits, const struct followed *thread,
                                         uint64_t end) {
    struct absence absence = {
        .end = end,
        .length = end > thread->since ? end - thread->since : 0,
        .stack = thread->current.stack,
        .was_preempted = thread->place != BLOCKED,
        .is_unique = thread->was_found_so && thread->place == BLOCKED,
    };
    if (waits->marks_states)
        absence.blocked_state = thread->current.state ? thread->current.state : &STATE_BLOCKED;
    uint64_t idle = cpu_limit_idle_time(thread->limit, end);
    idle = idle > thread->group_idle ? idle - thread->group_idle : 0;
    return (struct held_absence){absence, idle, thread->throttled};
}

static void report_open_absence(struct waits *waits, struct followed *thread, uint64_t end) {
    struct held_absence open = absence_up_to(waits, thread, end);
    queue_time_split_open(&open, thread->limit);
    if (thread->place == BLOCKED || waits->counts_all_time)
        report(waits, thread, open.absence);
}

static void report_held(struct waits *waits, struct followed *thread) {
    queue_time_share(&thread->queue, thread->limit);
    vector_each (held, &thread->queue.held) {
        report(waits, thread, held->absence);
        kept_stack_release(&held->absence.stack);
    }
    thread->queue.held.count = 0;
}

// Call it once the records show where the thread was up to `time`. A sample has the kernel's frames
// and all registers, but under perf's copy it lacks what a runtime's plan copies.
static void judge_found(struct followed *thread, uint64_t time) {
    const struct kept_stack *sampled = thread->current.stack;
    if (thread->place == BLOCKED && thread->since <= thread->found_from &&
        time >= thread->found_until) {
        thread->current.state = thread->found.state;
        thread->was_read = true;
        if (!sampled || (!sampled->stack.kernel_count && !thread->found.stack->stack.ending)) {
            drop(&thread->current);
            thread->current = thread->found;
            thread->found.stack = NULL;
        }
    }
    drop(&thread->found);
}

// A record shows that the thread is not where it was thought to be, so others were lost.
static void report_gap(struct waits *waits, struct followed *thread, uint64_t end) {
    if (!waits->counts_all_time || end <= thread->since)
        return;
    struct absence gap = {.end = end, .blocked_state = &STATE_UNKNOWN, .is_unique = true};
    gap.length = gap.parts[TIME_BLOCKED] = end - thread->since;
    report(waits, thread, gap);
    thread->queue.has_shared = false;
}

static void switch_in(struct waits *waits, struct followed *thread, uint64_t time) {
    if (thread->found.stack && time >= thread->found_from)
        judge_found(thread, time);
    if (thread->queue.read_at && time > thread->queue.read_at)
        report_held(waits, thread);
    if (thread->place == RUNNING) {
        report_gap(waits, thread, time);
    } else if (waits->counts_all_time) {
        vector_push(&thread->queue.held, absence_up_to(waits, thread, time));
        thread->current.stack = NULL;
    } else if (thread->place == BLOCKED) {
        report_open_absence(waits, thread, time);
    }
    drop(&thread->upcoming);
    move(thread, RUNNING, time);
}

// For a thread that is seen on a CPU at `time`.
static void count_running(struct waits *waits, struct followed *thread, uint64_t time) {
    if (thread->place == PREEMPTED || thread->place == BLOCKED)
        report_gap(waits, thread, time);
    else if (waits->counts_all_time)
        ledger_add_running(&thread->ledger, counted(waits, thread->since, time), time);
    move(thread, RUNNING, time);
}

static void switch_out(struct waits *waits, struct followed *thread, const struct record *record) {
    // The copy of the stack must not come off the wait, or sampled waits would be the shorter ones.
    bool is_sampled = thread->upcoming.stack && thread->upcoming_time >= thread->since;
    uint64_t time = is_sampled ? thread->upcoming_time : record->time;
    count_running(waits, thread, time);
    bool is_preempted = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    move(thread, is_preempted ? PREEMPTED : BLOCKED, time);
    if (time >= waits->start && (waits->counts_all_time || !is_preempted)) {
        waits->switches.all++;
        waits->switches.copied += is_sampled;
    }
    thread->cpu = record->cpu;
    thread->current = thread->upcoming;
    thread->upcoming = (struct taken_stack){0};
}

void waits_add_sample(struct waits *waits, struct process *process, const struct record *sample,
                      const struct sampled_stack *stack) {
    struct followed *thread = follow(waits, sample, NULL);
    if (!thread)
        return;
    if (sample->is_of_switch) {
        drop(&thread->upcoming);
        thread->upcoming.stack = kept_stack_new(process, stack);
        thread->upcoming_time = sample->time;
        if (sample->sample.wait.is_known)
            thread->upcoming.state = blocked_state_of(&waits->states, sample->sample.wait);
        return;
    }
    count_running(waits, thread, sample->time);
    thread->cpu = sample->cpu;
    struct payee payee = payee_of(waits, thread);
    ledger_add_sample(&thread->ledger, &payee, sample->time, stack);
}

// Reports all that is known of the thread up to `time`.
static void close_books(struct waits *waits, struct followed *thread, uint64_t time) {
    if (thread->queue.held.count)
        report_held(waits, thread);
    if (thread->place == RUNNING)
        count_running(waits, thread, time);
    else
        report_open_absence(waits, thread, time);
    struct payee payee = payee_of(waits, thread);
    if (payee.process)
        ledger_close(&thread->ledger, &payee, time);
}

static void forget(struct waits *waits, struct followed *thread, uint64_t time) {
    close_books(waits, thread, time);
    move(thread, BLOCKED, time);
    id_map_set_pointer(&waits->threads, thread->tid, NULL);
    followed_free(thread);
}

void waits_observe(struct waits *waits, const struct record *record) {
    struct followed *thread = NULL;
    if (record_is_switch(record)) {
        thread = follow(waits, record, NULL);
        if (thread && (record->misc & PERF_RECORD_MISC_SWITCH_OUT))
            switch_out(waits, thread, record);
        else if (thread)
            switch_in(waits, thread, record->time);
        return;
    }
    // No stack can be named after an exec. A fork may give out the id of one whose exit was missed.
    if (record->type == PERF_RECORD_EXIT || record->type == PERF_RECORD_FORK ||
        record_is_exec(record))
        thread = id_map_get_pointer(&waits->threads, record->tid);
    if (!thread)
        return;
    count_running(waits, thread, record->time);
    if (record_is_exec(record)) {
        close_books(waits, thread, record->time);
        thread->thread_pointer = 0;
    } else {
        forget(waits, thread, record->time);
    }
}

void waits_welcome(struct waits *waits, const struct record *record) {
    if (record->type == PERF_RECORD_FORK) {
        const struct followed *creator = id_map_get_pointer(&waits->threads, record->parent.tid);
        struct followed *thread = follow(waits, record, creator);
        if (thread) {
            move(thread, PREEMPTED, record->time);
            thread->queue.has_shared = true; // its counter starts at 0
        }
    } else if (record_is_exec(record)) {
        struct followed *thread = follow(waits, record, NULL);
        if (thread)
            count_running(waits, thread, record->time);
    }
}

typedef VECTOR(struct followed *) thread_list;

static void read_together(struct waits *waits, struct followed **threads, size_t count) {
    SCOPED_FREE struct sleeper *sleepers = xcalloc(count, sizeof *sleepers);
    for (size_t index = 0; index < count; index++) {
        struct followed *thread = threads[index];
        sleepers[index] = (struct sleeper){.process = tasks_process(waits->tasks, thread->pid),
                                           .tid = thread->tid,
                                           .thread_pointer = &thread->thread_pointer};
    }
    sleepers_copy(sleepers, count, waits->walker);
    walker_begin_batch(waits->walker, waits->tasks);
    for (size_t index = 0; index < count; index++) {
        struct followed *thread = threads[index];
        struct sleeper *sleeper = &sleepers[index];
        thread->was_read = true;
        if (sleeper->until) {
            struct sampled_stack stack = sleeper_walk(sleeper, waits->walker);
            if (waits->start != WAITS_UNCOUNTED)
                chain_name_early(waits->chain, sleeper->process, &stack, sleeper->until);
            thread->found = (struct taken_stack){kept_stack_new(sleeper->process, &stack),
                                                 blocked_state_of(&waits->states, sleeper->facts)};
            thread->found_from = sleeper->from;
            thread->found_until = sleeper->until;
        }
        sleeper_free(sleeper);
    }
}

static bool is_worth_reading(const struct waits *waits, struct followed *thread, uint64_t time) {
    if (thread->place != BLOCKED || thread->found.stack)
        return false;
    const struct kept_stack *kept = thread->current.stack;
    if (kept && !kept_stack_holds(kept, tasks_process(waits->tasks, thread->pid))) {
        drop(&thread->current);
        thread->was_read = false;
    }
    kept = thread->current.stack;
    bool lacks_something = !kept || kept->stack.ending || !thread->current.state;
    return lacks_something && !thread->was_read &&
           (thread->was_found_so || time >= thread->since + LONG_WAIT);
}

static int longest_first(const void *untyped_left, const void *untyped_right) {
    const struct followed *const *left = untyped_left, *const *right = untyped_right;
    if ((*left)->since != (*right)->since)
        return COMPARE((*left)->since, (*right)->since);
    return COMPARE((*left)->pid, (*right)->pid);
}

// Reads the stacks of all very long waits, and of a few long ones, which represent the others.
static void read_sleepers(struct waits *waits, uint64_t horizon, uint64_t allowance) {
    thread_list wanted = {0};
    id_map_each (slot, &waits->threads)
        if (is_worth_reading(waits, slot->pointer, horizon))
            vector_push(&wanted, slot->pointer);
    vector_sort(&wanted, longest_first);
    size_t count = 0;
    vector_each (thread, &wanted)
        count += (*thread)->was_found_so || horizon >= (*thread)->since + VERY_LONG_WAIT;
    count = wanted.count - count < LONG_WAITS_READ ? wanted.count : count + LONG_WAITS_READ;
    uint64_t deadline = clock_now() + allowance;
    for (size_t done = 0; done < count && (!done || clock_now() < deadline);
         done += SLEEPERS_AT_ONCE)
        read_together(waits, wanted.items + done,
                      count - done < SLEEPERS_AT_ONCE ? count - done : SLEEPERS_AT_ONCE);
    vector_free(&wanted);
}

// The cgroups' counters are read last, so that they include all that the threads' counters do.
static void read_counters(struct waits *waits) {
    uint64_t count = waits->limits.all.count;
    id_map_each (slot, &waits->threads) {
        struct followed *thread = slot->pointer;
        if (!thread->queue.read_at && (thread->queue.held.count || !thread->queue.has_shared)) {
            queue_time_read(&thread->queue, thread->pid, thread->tid);
            count++;
        }
    }
    cpu_limits_read(&waits->limits);
    uint64_t pause = count * PAUSE_FOR_EACH_READING;
    waits->next_readings = clock_now() + (pause < NS_PER_SECOND ? pause : NS_PER_SECOND);
}

void waits_begin(struct waits *waits) {
    uint64_t now = clock_now();
    id_map_each (slot, &waits->tasks->threads) {
        const struct thread *known = slot->pointer;
        struct record record = {.pid = known->pid, .tid = known->tid, .time = now};
        char state = proc_thread_state(known->pid, known->tid);
        struct followed *thread = strchr("ZX", state) ? NULL : follow(waits, &record, NULL);
        if (thread && state != 'R') {
            thread->place = BLOCKED;
            thread->was_found_so = true;
        }
    }
    read_sleepers(waits, now, FIRST_READING_TIME);
    if (waits->counts_all_time)
        read_counters(waits);
}

// Takes up the stacks and counters that were read before `horizon`.
static void use_readings(struct waits *waits, uint64_t horizon) {
    thread_list gone = {0};
    id_map_each (slot, &waits->threads) {
        struct followed *thread = slot->pointer;
        if (thread->found.stack && horizon >= thread->found_until)
            judge_found(thread, horizon);
        if (thread->queue.read_at && horizon >= thread->queue.read_at)
            report_held(waits, thread);
        if (!is_alive(waits, thread->pid, thread->tid))
            vector_push(&gone, thread);
    }
    vector_each (thread, &gone)
        forget(waits, *thread, horizon);
    vector_free(&gone);
}

void waits_catch_up(struct waits *waits, uint64_t horizon) {
    use_readings(waits, horizon);
    if (waits->counts_all_time && clock_now() >= waits->next_readings)
        read_counters(waits);
    read_sleepers(waits, horizon, READING_TIME);
    if (horizon < waits->next_payment)
        return;
    waits->next_payment = horizon + NS_PER_SECOND;
    id_map_each (slot, &waits->threads) {
        struct followed *thread = slot->pointer;
        struct payee payee = payee_of(waits, thread);
        ledger_pay(&thread->ledger, &payee, horizon);
    }
}

static void note_late_record(void *context, const struct record *record) {
    const struct waits *waits = context;
    struct followed *thread = id_map_get_pointer(&waits->threads, record->tid);
    if (thread && record_is_switch(record) && record->time <= thread->found_until)
        drop(&thread->found);
    if (record->type != PERF_RECORD_LOST)
        return;
    id_map_each (slot, &waits->threads)
        drop(&((struct followed *)slot->pointer)->found);
}

void waits_read_last(struct waits *waits, struct source *source, uint64_t end) {
    use_readings(waits, end);
    source_sample_switches(source, false);
    read_sleepers(waits, end + VERY_LONG_WAIT, LAST_READING_TIME);
    source_enable(source, false);
    source_drain(source, UINT64_MAX, (struct record_sink){note_late_record, waits});
    id_map_each (slot, &waits->threads) {
        struct followed *thread = slot->pointer;
        if (thread->found.stack)
            judge_found(thread, UINT64_MAX);
    }
}

void waits_cut(struct waits *waits, uint64_t time) {
    use_readings(waits, time);
    if (waits->counts_all_time)
        read_counters(waits);
    id_map_each (slot, &waits->threads)
        close_books(waits, slot->pointer, time);
    waits->start = time;
}

#include "capture/crew.h"

#include <sched.h>
#include <semaphore.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

#define WINDOW (100 * NS_PER_MILLISECOND)

enum {
    // Waiting for a CPU counts as busy, since on a full node one thread gets only a share of one.
    BUSY_PERCENT = 60,
    LEAST_CPU_PERCENT = 20, // under a tighter CPU limit, more threads would get no more done
    FEWEST_SAMPLES = 50,    // in a window; with fewer, the time went to something else than walks
    QUEUE_LENGTH = 1024,
    QUEUE_BYTES = 4 << 20,
};

struct job {
    struct record record;    // its pointers lead into the queue's bytes
    struct process *process; // NULL unless the sample is walked in parallel
    struct hand *walked_by;  // NULL until that has been done
    struct walked walked;
    size_t first_frame; // among the hand's
};

// One thread's share of the queue, and the frames that it found. Hand 0 is the capture thread's.
struct hand {
    struct shift *shift;
    struct walker *walker, own_walker;
    VECTOR(struct job *) share;
    VECTOR(struct walked_frame) frames;
    pthread_t thread;
    sem_t go;
};

struct shift {
    struct hand hands[MOST_WALKERS];
    sem_t done;
    struct job jobs[QUEUE_LENGTH];
    size_t count;
    unsigned turn;
    struct buffer bytes; // grows only while the queue is empty
};

static void walk_share(struct hand *hand) {
    hand->frames.count = 0;
    vector_each (each, &hand->share) {
        struct job *job = *each;
        if (!walker_walk(hand->walker, job->process, &job->record, &job->walked))
            continue;
        job->walked_by = hand;
        job->first_frame = hand->frames.count;
        for (size_t index = 0; index < job->walked.stack.frame_count; index++)
            vector_push(&hand->frames, job->walked.stack.frames[index]);
    }
    hand->share.count = 0;
}

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0)
        continue;
}

// The loop of a helper thread. Waking a helper with an empty share makes it exit.
static void *help(void *context) {
    struct hand *hand = context;
    for (await(&hand->go); hand->share.count; await(&hand->go)) {
        walk_share(hand);
        sem_post(&hand->shift->done);
    }
    return NULL;
}

static void start_helper(struct crew *crew) {
    if (!crew->shift) {
        crew->shift = xcalloc(1, sizeof *crew->shift);
        crew->shift->hands[0].walker = crew->first;
        sem_init(&crew->shift->done, 0, 0);
    }
    struct hand *hand = &crew->shift->hands[crew->helpers + 1];
    *hand = (struct hand){.shift = crew->shift, .walker = &hand->own_walker};
    walker_open(hand->walker, &crew->first->rules);
    hand->walker->number = crew->helpers + 1;
    sem_init(&hand->go, 0, 0);
    if (thread_start(&hand->thread, help, hand)) {
        crew->helpers++;
    } else { // the capture goes on with the threads that it has
        walker_close(hand->walker);
        crew->most = crew->helpers + 1;
    }
}

void crew_open(struct crew *crew, unsigned threads) {
    cpu_set_t allowed;
    crew->walkers_used = 1;
    crew->most = threads ? threads : MOST_WALKERS;
    if (!threads && sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
        CPU_COUNT(&allowed) < MOST_WALKERS)
        crew->most = (unsigned)CPU_COUNT(&allowed);
    if (!crew->first->rules.copies_stacks)
        crew->most = 1;
    while (threads && crew->helpers + 1 < crew->most)
        start_helper(crew);
}

void crew_close(struct crew *crew) {
    if (!crew->shift)
        return;
    for (unsigned number = 0; number <= crew->helpers; number++) {
        struct hand *hand = &crew->shift->hands[number];
        if (number) {
            sem_post(&hand->go);
            pthread_join(hand->thread, NULL);
            walker_close(hand->walker);
        }
        vector_free(&hand->share);
        vector_free(&hand->frames);
    }
    buffer_free(&crew->shift->bytes);
    free(crew->shift);
    crew->shift = NULL;
    crew->helpers = 0;
}

// One busy window is not enough, since it may be a large library's symbols being loaded.
void crew_adapt(struct crew *crew, uint64_t now) {
    uint64_t elapsed = now - crew->window_start;
    crew->window_busy += now - crew->batch_start;
    if (crew->helpers + 1 >= crew->most || elapsed < WINDOW)
        return;
    uint64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    bool is_busy = crew->window_samples >= FEWEST_SAMPLES &&
                   crew->window_busy > elapsed / 100 * BUSY_PERCENT &&
                   cpu - crew->window_cpu > elapsed / 100 * LEAST_CPU_PERCENT;
    if (is_busy && crew->was_busy)
        start_helper(crew);
    crew->was_busy = is_busy && !crew->was_busy;
    crew->window_start = now;
    crew->window_cpu = cpu;
    crew->window_busy = crew->window_samples = 0;
}

// Divides the queued samples among the threads. Two kinds are left for the capture thread to walk
// in order: samples that follow a change to their process's mappings, and samples of a process that
// the tracker has not scanned.
static void deal(struct crew *crew) {
    struct shift *shift = crew->shift;
    SCOPED(id_map_free) struct id_map changed = {0};
    for (struct job *job = shift->jobs; job < shift->jobs + shift->count; job++) {
        const struct record *record = &job->record;
        if (record->type == PERF_RECORD_MMAP2 || record_is_exec(record) ||
            record_is_new_process(record))
            id_map_set(&changed, record->pid, true);
        if (record->type != PERF_RECORD_SAMPLE || id_map_get(&changed, record->pid) ||
            id_map_get(&crew->tracker->absent, record->pid))
            continue;
        job->process = tasks_process(&crew->tracker->tasks, record->pid);
        if (!job->process)
            continue;
        walker_visit(crew->first, job->process);
        struct hand *hand = &shift->hands[shift->turn++ % (crew->helpers + 1)];
        vector_push(&hand->share, job);
    }
}

static void walk_together(struct crew *crew) {
    struct shift *shift = crew->shift;
    unsigned woken = 0;
    for (unsigned number = 1; number <= crew->helpers; number++)
        if (shift->hands[number].share.count)
            woken += sem_post(&shift->hands[number].go) == 0;
    walk_share(&shift->hands[0]);
    while (woken--)
        await(&shift->done);
}

void crew_end_batch(struct crew *crew) {
    struct shift *shift = crew->shift;
    if (!shift)
        return;
    deal(crew);
    walk_together(crew);
    unsigned used = 1;
    for (struct job *job = shift->jobs; job < shift->jobs + shift->count; job++) {
        const struct hand *hand = job->walked_by;
        if (hand && job->walked.stack.frame_count)
            job->walked.stack.frames = hand->frames.items + job->first_frame;
        if (hand)
            used |= 1U << hand->walker->number;
        crew->take(crew->context, &job->record, hand ? &job->walked : NULL);
    }
    if ((unsigned)__builtin_popcount(used) > crew->walkers_used)
        crew->walkers_used = (unsigned)__builtin_popcount(used);
    shift->count = shift->bytes.size = 0;
}

void crew_begin_batch(struct crew *crew) {
    crew->batch_start = clock_now();
    walker_begin_batch(crew->first, &crew->tracker->tasks);
    for (unsigned number = 1; number <= crew->helpers; number++)
        walker_begin_batch(crew->shift->hands[number].walker, &crew->tracker->tasks);
}

// These two copy a record's variable parts into `bytes`. If that is NULL, they only add up the
// size.
static const void *keep(struct buffer *bytes, size_t *room, const void *part, size_t size) {
    size_t padded = (size + 7) & ~(size_t)7;
    *room += padded;
    if (!bytes || !part)
        return part;
    void *copy = memcpy(buffer_reserve(bytes, padded), part, size);
    bytes->size += padded;
    return copy;
}

static size_t keep_parts(struct buffer *bytes, struct record *record) {
    size_t room = 0;
    struct sample_record *sample = &record->sample;
    if (record->type == PERF_RECORD_SAMPLE) {
        size_t registers = (size_t)__builtin_popcountll(SAMPLED_REGISTERS);
        sample->chain = keep(bytes, &room, sample->chain, sample->chain_length * sizeof(uint64_t));
        sample->registers = keep(bytes, &room, sample->registers, registers * sizeof(uint64_t));
        sample->stack = keep(bytes, &room, sample->stack, sample->stack_size);
        sample->extras = keep(bytes, &room, sample->extras, sample->extras_size);
    } else if (record->type == PERF_RECORD_MMAP2) {
        struct mmap_record *mmap = &record->mmap;
        mmap->path = keep(bytes, &room, mmap->path, strlen(mmap->path) + 1);
        mmap->build_id = keep(bytes, &room, mmap->build_id, mmap->build_id_size);
    } else if (record->type == PERF_RECORD_COMM) {
        record->comm = keep(bytes, &room, record->comm, strlen(record->comm) + 1);
    }
    return room;
}

void crew_add(void *untyped_crew, const struct record *record) {
    struct crew *crew = untyped_crew;
    struct shift *shift = crew->shift;
    crew->window_samples += record->type == PERF_RECORD_SAMPLE;
    if (!shift) {
        crew->take(crew->context, record, NULL);
        return;
    }
    struct record kept = *record;
    size_t room = keep_parts(NULL, &kept);
    if (shift->count == QUEUE_LENGTH || shift->bytes.size + room > QUEUE_BYTES)
        crew_end_batch(crew);
    if (!shift->count)
        buffer_reserve(&shift->bytes, room > QUEUE_BYTES ? room : QUEUE_BYTES);
    keep_parts(&shift->bytes, &kept);
    shift->jobs[shift->count++] = (struct job){.record = kept};
}

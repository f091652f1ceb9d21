#include "capture/queue_time.h"

#include "base/clock.h"
#include "base/compare.h"
#include "linux/proc_scan.h"

#define RECENTLY (250 * NS_PER_MILLISECOND) // over two periods of a usual CPU limit

// Returns `own`, scaled down in proportion if `available` is less than `total`.
static uint64_t portion(uint64_t own, uint64_t total, uint64_t available) {
    if (available >= total)
        return own;
    return lesser(own, (uint64_t)((double)own * (double)available / (double)total));
}

void queue_time_read(struct queue_time *queue, uint32_t pid, uint32_t tid) {
    if (!proc_thread_queue_time(pid, tid, &queue->reading))
        queue->reading = queue->shared;
    queue->read_at = clock_now();
}

// Preempted intervals are all queue time. The rest of the counter's increase was spent waiting for
// a CPU after wake-ups, and is divided among the waits.
static void share_queue(struct queue_time *queue) {
    uint64_t preempted = 0, waited = 0, added = 0;
    vector_each (held, &queue->held)
        *(held->absence.was_preempted ? &preempted : &waited) += held->absence.length;
    if (queue->read_at && queue->has_shared && queue->reading > queue->shared + preempted)
        added = queue->reading - queue->shared - preempted;
    vector_each (held, &queue->held) {
        struct absence *absence = &held->absence;
        absence->parts[TIME_QUEUED] =
            absence->was_preempted ? absence->length : portion(absence->length, waited, added);
        absence->parts[TIME_BLOCKED] = absence->length - absence->parts[TIME_QUEUED];
    }
}

static uint64_t may_be_throttled(const struct held_absence *held, const struct cpu_limit *limit) {
    uint64_t queued = held->absence.parts[TIME_QUEUED];
    if (limit->last_throttled + queued < held->absence.end)
        return 0;
    return lesser(queued, held->group_idle);
}

static void mark_throttled(struct absence *absence, uint64_t length) {
    absence->parts[TIME_THROTTLED] = length;
    absence->parts[TIME_QUEUED] -= length;
}

static void share_throttling(struct queue_time *queue, const struct cpu_limit *limit) {
    uint64_t wanted = 0, added = limit->throttled - queue->held.items[0].throttled_before;
    vector_each (held, &queue->held)
        wanted += may_be_throttled(held, limit);
    vector_each (held, &queue->held)
        mark_throttled(&held->absence, portion(may_be_throttled(held, limit), wanted, added));
}

void queue_time_share(struct queue_time *queue, const struct cpu_limit *limit) {
    share_queue(queue);
    if (limit && queue->held.count)
        share_throttling(queue, limit);
    queue->has_shared = queue->read_at != 0;
    queue->shared = queue->reading;
    queue->read_at = 0;
}

void queue_time_split_open(struct held_absence *open, const struct cpu_limit *limit) {
    struct absence *absence = &open->absence;
    absence->parts[absence->was_preempted ? TIME_QUEUED : TIME_BLOCKED] = absence->length;
    if (limit && limit->last_throttled + RECENTLY >= absence->end)
        mark_throttled(absence, lesser(absence->parts[TIME_QUEUED], open->group_idle));
}

#include "capture/thread_names.h"

#include "base/clock.h"
#include "base/memory.h"
#include "linux/proc_scan.h"

// A name is read a little after the sample. Of a thread that is renamed for each piece of work, it
// may by then be the next one's.
#define SETTLING_TIME NS_PER_SECOND
#define FIRST_RETRY (5 * NS_PER_MILLISECOND)

enum {
    MOST_DOUBLINGS = 13
};

static const char *kernel_name(const struct thread *thread) {
    return thread->naming.kernel_name ? thread->naming.kernel_name : thread->name;
}

static bool is_due(const struct thread_naming *naming, uint64_t time) {
    return time >= naming->next_read &&
           (naming->renames <= 1 || time >= naming->renamed + SETTLING_TIME);
}

static const struct runtime_instance *namer_of_threads(const struct process_state *state) {
    vector_each (instance, &state->instances)
        if (instance->runtime->name_thread)
            return instance;
    return NULL;
}

void thread_names_update(struct tracker *tracker, const struct process_state *state,
                         const struct record *sample, uint64_t reread_interval) {
    const struct runtime_instance *namer = namer_of_threads(state);
    struct thread *thread = namer ? tasks_thread(&tracker->tasks, sample->tid) : NULL;
    if (!thread || !thread->name || !is_due(&thread->naming, sample->time))
        return;
    const struct thread *launcher = tasks_thread(&tracker->tasks, sample->pid);
    const char *known = kernel_name(thread);
    bool is_inherited = launcher && launcher->name && strcmp(known, kernel_name(launcher)) == 0;
    bool is_whole = !is_inherited && strlen(known) < KERNEL_NAME_LIMIT;

    SCOPED(buffer_free) struct buffer full = {0};
    struct thread_query query = {.seen = sample->time, .kernel_name = is_inherited ? NULL : known};
    bool was_read = !is_whole && proc_inner_tid(sample->pid, sample->tid, &query.tid) &&
                    namer->runtime->name_thread(namer->state, query, &full);

    struct thread_naming naming = thread->naming;
    // Until its own name is read, a new thread must not go by its creator's.
    const char *name = was_read ? buffer_text(&full) : naming.next_read ? thread->name : known;
    naming.kernel_name = known;
    if (was_read || is_whole) {
        naming.next_read = is_inherited ? sample->time + reread_interval : UINT64_MAX;
    } else {
        naming.next_read = sample->time + (FIRST_RETRY << naming.failures);
        naming.failures += naming.failures < MOST_DOUBLINGS;
    }
    if (strcmp(name, thread->name) != 0)
        tracker_name_thread(tracker, sample->pid, sample->tid, name);
    tasks_thread(&tracker->tasks, sample->tid)->naming = naming;
}

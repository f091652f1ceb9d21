// Attaches a source's events to the node, to cgroups or to threads.
#include "source/source.h"

#include <errno.h>
#include <sys/resource.h>

#include "base/memory.h"

enum {
    // For the target's libraries, the bundle and the recipe.
    SPARE_DESCRIPTORS = 256,
    // Threads born later than this are children of threads that have an event to inherit.
    SCAN_LIMIT = 4,
};

static struct error *check_descriptors(const struct source *source, size_t threads) {
    struct rlimit limit;
    size_t needed = (threads + 1) * source->rings.all.count + SPARE_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || needed <= limit.rlim_cur)
        return NULL;
    return error_new("EMFILE", "%zu threads on %zu CPUs need %zu descriptors, and the limit is %zu",
                     threads, source->rings.all.count, needed, (size_t)limit.rlim_cur);
}

static struct error *attach_new_threads(struct source *source, const id_list *pids,
                                        struct id_map *attached) {
    SCOPED(id_list_free) id_list tids = {0};
    vector_each (pid, pids)
        proc_list_threads(*pid, &tids);
    if (!attached->count)
        TRY(check_descriptors(source, tids.count));
    vector_each (tid, &tids) {
        if (id_map_get(attached, *tid))
            continue;
        id_map_set(attached, *tid, 1);
        struct error *error = source_add_events(source, (int)*tid, 0);
        if (error && error->errnum != ESRCH)
            return error;
        error_free(error);
    }
    return NULL;
}

static struct error *attach_threads(struct source *source, const id_list *pids) {
    SCOPED(id_map_free) struct id_map attached = {0};
    size_t before = SIZE_MAX;
    for (int scan = 0; scan < SCAN_LIMIT && attached.count != before; scan++) {
        before = attached.count;
        TRY(attach_new_threads(source, pids, &attached));
    }
    return source->events.count ? NULL : error_new("ESRCH", "the process has exited");
}

struct error *source_attach(struct source *source, const struct source_scope *scope) {
    if (scope->is_whole_node)
        return source_add_events(source, -1, 0);
    for (size_t index = 0; index < scope->cgroup_count; index++) {
        struct error *error =
            source_add_events(source, scope->cgroups[index], PERF_FLAG_PID_CGROUP);
        if (error) {
            error_free(error);
            source_remove_events(source);
            break;
        }
    }
    if (source->events.count)
        return NULL;
    source->per_thread = true; // These events are inherited by whatever the threads start.
    if (scope->is_trial && scope->pids->count)
        return source_add_events(source, (int)scope->pids->items[0], 0);
    return attach_threads(source, scope->pids);
}

#include "source/attachment.h"

#include <errno.h>
#include <sys/resource.h>

#include "base/memory.h"

enum {
    // For the target's libraries, the bundle and the recipe.
    SPARE_DESCRIPTORS = 256,
    // Threads born later than this are children of threads that have an event to inherit.
    SCAN_LIMIT = 4,
};

static struct error *check_descriptors(const struct sampler *sampler, size_t threads) {
    struct rlimit limit;
    size_t needed = (threads + 1) * sampler->rings.all.count + SPARE_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || needed <= limit.rlim_cur)
        return NULL;
    return error_new("EMFILE", "%zu threads on %zu CPUs need %zu descriptors, and the limit is %zu",
                     threads, sampler->rings.all.count, needed, (size_t)limit.rlim_cur);
}

static struct error *attach_new_threads(struct sampler *sampler, const id_list *pids,
                                        struct id_map *attached) {
    SCOPED(id_list_free) id_list tids = {0};
    vector_each (pid, pids)
        proc_list_threads(*pid, &tids);
    if (!attached->count)
        TRY(check_descriptors(sampler, tids.count));
    vector_each (tid, &tids) {
        if (id_map_get(attached, *tid))
            continue;
        id_map_set(attached, *tid, 1);
        struct error *error = sampler_attach_thread(sampler, *tid);
        if (error && error->errnum != ESRCH)
            return error;
        error_free(error);
    }
    return NULL;
}

static struct error *attach_threads(struct sampler *sampler, const id_list *pids) {
    SCOPED(id_map_free) struct id_map attached = {0};
    size_t before = SIZE_MAX;
    for (int scan = 0; scan < SCAN_LIMIT && attached.count != before; scan++) {
        before = attached.count;
        TRY(attach_new_threads(sampler, pids, &attached));
    }
    return sampler->events.count ? NULL : error_new("ESRCH", "the process has exited");
}

struct error *attachment_make(struct sampler *sampler, int cgroup, const id_list *pids) {
    if (cgroup >= 0)
        error_free(sampler_attach_cgroup(sampler, cgroup));
    return sampler->events.count ? NULL : attach_threads(sampler, pids);
}

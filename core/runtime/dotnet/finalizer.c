#include "runtime/dotnet/finalizer.h"

#include "base/clock.h"
#include "base/memory.h"
#include "linux/proc_scan.h"

enum {
    MOST_SEARCHES = 20 // a starting runtime has not named the thread yet
};

static uint32_t find_thread(uint32_t pid) {
    SCOPED(id_list_free) id_list tids = {0};
    SCOPED(buffer_free) struct buffer storage = {0};
    proc_list_threads(pid, &tids);
    vector_each (tid, &tids) {
        const char *name = proc_thread_name(pid, *tid, &storage);
        if (name && strcmp(name, ".NET Finalizer") == 0)
            return *tid;
    }
    return 0;
}

uint64_t clr_finalizer_watch(struct clr_finalizer *finalizer, uint32_t pid) {
    if (!finalizer->tid && finalizer->searches < MOST_SEARCHES) {
        finalizer->searches++;
        finalizer->tid = find_thread(pid);
    }
    uint64_t sleep = finalizer->tid ? proc_thread_sleep(pid, finalizer->tid) : 0;
    if (sleep != finalizer->sleep)
        finalizer->asleep_since = clock_now();
    finalizer->sleep = sleep;
    return sleep ? finalizer->asleep_since : UINT64_MAX;
}

#include "capture/usage.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/memory.h"
#include "linux/proc_scan.h"

struct error *usage_log_start(struct usage_log *log) {
    buffer_append_text(&log->row, "time_ns,user_ns,system_ns,threads,rss_bytes\n");
    return usage_log_write(log);
}

void usage_log_free(struct usage_log *log) {
    id_map_each (slot, &log->readings)
        free(slot->pointer);
    id_map_free(&log->readings);
    buffer_free(&log->row);
}

// False when the process is gone, or its pid is now another's.
static bool update(struct usage_log *log, uint32_t pid) {
    struct proc_usage now, *last = id_map_get_pointer(&log->readings, pid);
    if (!proc_read_usage(pid, &now) || (last && last->start_time != now.start_time))
        return false;
    if (log->counts_children) {
        now.user += now.children_user;
        now.system += now.children_system;
    }
    if (!last) {
        last = xcalloc(1, sizeof *last);
        id_map_set_pointer(&log->readings, pid, last);
    }
    *last = now;
    return true;
}

// A child's time passes to the parent that waits for it. An orphan's has to be remembered.
static void retire(struct usage_log *log, const id_list *gone) {
    vector_each (pid, gone) {
        const struct proc_usage *last = id_map_get_pointer(&log->readings, *pid);
        if (!id_map_get(&log->readings, last->parent)) {
            log->departed_user += last->user;
            log->departed_system += last->system;
        }
    }
    vector_each (pid, gone) {
        free(id_map_get_pointer(&log->readings, *pid));
        id_map_set_pointer(&log->readings, *pid, NULL);
    }
}

static void update_children(struct usage_log *log, const struct tasks *sampled) {
    SCOPED(id_list_free) id_list known = {0};
    SCOPED(id_list_free) id_list gone = {0};
    id_map_each (slot, &log->readings)
        vector_push(&known, (uint32_t)slot->key);
    vector_each (pid, &known)
        if (*pid != log->target_pid && !update(log, *pid))
            vector_push(&gone, *pid);
    retire(log, &gone);

    id_map_each (slot, &sampled->processes) {
        const struct thread *leader = tasks_thread(sampled, (uint32_t)slot->key);
        if (leader && !leader->exited && !id_map_get(&log->readings, slot->key))
            update(log, (uint32_t)slot->key);
    }
}

void usage_log_read(struct usage_log *log, const struct tasks *sampled) {
    uint64_t time = clock_now();
    if (!update(log, log->target_pid))
        return;
    if (log->counts_children)
        update_children(log, sampled);

    struct proc_usage total = {.user = log->departed_user, .system = log->departed_system};
    id_map_each (slot, &log->readings) {
        const struct proc_usage *usage = slot->pointer;
        total.user += usage->user;
        total.system += usage->system;
        total.threads += usage->threads;
        total.resident += usage->resident;
    }
    log->row.size = 0;
    buffer_printf(&log->row, "%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu32 ",%" PRIu64 "\n", time,
                  total.user, total.system, total.threads, total.resident);
}

struct error *usage_log_write(struct usage_log *log) {
    return error_context(io_flush(log->fd, &log->row), "the CPU readings");
}

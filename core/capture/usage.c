#include "capture/usage.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "linux/proc_scan.h"

void usage_free(struct usage *usage) {
    vector_each (file, &usage->files)
        free(file->path);
    vector_free(&usage->files);
    id_map_each (slot, &usage->readings)
        free(slot->pointer);
    id_map_free(&usage->readings);
    buffer_free(&usage->row);
}

void usage_add_file(struct usage *usage, const char *path) {
    usage->counts_groups = true;
    vector_each (file, &usage->files)
        if (strcmp(file->path, path) == 0)
            return;
    struct proc_usage now = {0};
    if (proc_add_group_usage(path, &now))
        vector_push(&usage->files, (struct usage_file){xstrdup(path), now.user, now.system});
}

// False when the process is gone, or its pid is now another's.
static bool update(struct usage *usage, uint32_t pid) {
    struct proc_usage now, *last = id_map_get_pointer(&usage->readings, pid);
    if (!proc_read_usage(pid, &now) || (last && last->start_time != now.start_time))
        return false;
    if (usage->counts_children) {
        now.user += now.children_user;
        now.system += now.children_system;
    }
    if (!last) {
        last = xcalloc(1, sizeof *last);
        id_map_set_pointer(&usage->readings, pid, last);
    }
    *last = now;
    return true;
}

// A child's time passes to the parent that waits for it. An orphan's has to be remembered.
static void retire(struct usage *usage, const id_list *gone) {
    vector_each (pid, gone) {
        const struct proc_usage *last = id_map_get_pointer(&usage->readings, *pid);
        if (!id_map_get(&usage->readings, last->parent)) {
            usage->departed_user += last->user;
            usage->departed_system += last->system;
        }
    }
    vector_each (pid, gone) {
        free(id_map_get_pointer(&usage->readings, *pid));
        id_map_set_pointer(&usage->readings, *pid, NULL);
    }
}

static void update_children(struct usage *usage, const struct tasks *sampled) {
    SCOPED(id_list_free) id_list known = {0};
    SCOPED(id_list_free) id_list gone = {0};
    id_map_each (slot, &usage->readings)
        vector_push(&known, (uint32_t)slot->key);
    vector_each (pid, &known)
        if (*pid != usage->target && !update(usage, *pid))
            vector_push(&gone, *pid);
    retire(usage, &gone);

    id_map_each (slot, &sampled->processes) {
        const struct thread *leader = tasks_thread(sampled, (uint32_t)slot->key);
        if (leader && !leader->exited && !id_map_get(&usage->readings, slot->key))
            update(usage, (uint32_t)slot->key);
    }
}

static bool add_processes(struct usage *usage, const struct tasks *sampled,
                          struct proc_usage *total) {
    if (usage->target && !update(usage, usage->target))
        return false;
    if (usage->counts_children)
        update_children(usage, sampled);
    *total = (struct proc_usage){.user = usage->departed_user, .system = usage->departed_system};
    id_map_each (slot, &usage->readings) {
        const struct proc_usage *reading = slot->pointer;
        total->user += reading->user;
        total->system += reading->system;
        total->threads += reading->threads;
        total->resident += reading->resident;
    }
    return true;
}

// A cgroup that is made again under the same name counts from zero.
static uint64_t growth(uint64_t *last, uint64_t now) {
    uint64_t grown = now > *last ? now - *last : 0;
    *last = now;
    return grown;
}

static bool add_groups(struct usage *usage, struct proc_usage *total) {
    size_t kept = 0;
    bool has_reading = false;
    vector_each (file, &usage->files) {
        struct proc_usage now = {0};
        if (proc_add_group_usage(file->path, &now)) {
            usage->group_user += growth(&file->user, now.user);
            usage->group_system += growth(&file->system, now.system);
            has_reading = true;
        } else if (access(file->path, F_OK) < 0) {
            free(file->path);
            continue;
        }
        usage->files.items[kept++] = *file;
    }
    usage->files.count = kept;
    total->user = usage->group_user;
    total->system = usage->group_system;
    return has_reading;
}

void usage_read(struct usage *usage, const struct tasks *sampled) {
    uint64_t time = clock_now();
    struct proc_usage total = {.threads = (uint32_t)sampled->running_threads};
    if (!(usage->counts_groups ? add_groups(usage, &total) : add_processes(usage, sampled, &total)))
        return;
    usage->row.size = 0;
    buffer_printf(&usage->row, "%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu32 ",%" PRIu64 "\n",
                  time, total.user, total.system, total.threads, total.resident);
}

void usage_take_row(struct usage *usage, struct buffer *rows) {
    if (usage->row.size)
        buffer_append(rows, usage->row.bytes, usage->row.size);
    usage->row.size = 0;
}

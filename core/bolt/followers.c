#include "bolt/followers.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "base/memory.h"
#include "source/duplicates.h"

enum {
    MOST_OFFSETS = 3 << 20,
    MOST_CODE_RANGES = 64,
    MOST_THREAD_LISTINGS = 4,
};

struct code_range {
    uint64_t start, end, offset;
};

struct error *followers_open(struct followers *followers, const char *path, uint64_t frequency) {
    *followers = (struct followers){.file.fd = -1};
    struct event_source *source = &followers->source;
    TRY(event_source_open(source, frequency));
    return watched_file_open(&followers->file, path, &source->rings, &source->tracking);
}

static void set_member(struct follower *follower, bool is_member) {
    struct family *family = follower->family;
    if (follower->is_member && !is_member) {
        family->members--;
        family->last_member_left = clock_now();
    } else if (is_member && !follower->is_member) {
        family->members++;
    }
    follower->is_member = is_member;
}

static struct follower *add_follower(struct followers *followers, struct family *family,
                                     uint32_t pid) {
    struct follower *follower = xcalloc(1, sizeof *follower);
    follower->pid = pid;
    follower->family = family;
    family->processes++;
    id_map_set_pointer(&followers->by_pid, pid, follower);
    return follower;
}

static void remove_thread(struct followers *followers, struct follower *follower, uint32_t tid) {
    id_map_set(&follower->threads, tid, 0);
    duplicates_forget_thread(&followers->chosen_events, &followers->source.rings, tid);
}

static void remove_threads(struct followers *followers, struct follower *follower) {
    struct id_map threads = follower->threads;
    follower->threads = (struct id_map){0};
    id_map_each (slot, &threads)
        remove_thread(followers, follower, (uint32_t)slot->key);
    id_map_free(&threads);
}

static void remove_follower(struct followers *followers, struct follower *follower) {
    set_member(follower, false);
    follower->family->processes--;
    id_map_set_pointer(&followers->by_pid, follower->pid, NULL);
    remove_threads(followers, follower);
    vector_free(&follower->code);
    free(follower);
}

static void end_follower(struct followers *followers, struct follower *follower) {
    id_list *ended = follower->is_member ? &followers->ended_members : &followers->ended_others;
    vector_push(ended, follower->pid);
    remove_follower(followers, follower);
}

static void list_followers(const struct followers *followers, const struct family *only,
                           id_list *pids) {
    id_map_each (slot, &followers->by_pid)
        if (!only || ((struct follower *)slot->pointer)->family == only)
            vector_push(pids, (uint32_t)slot->key);
}

static uint64_t process_cpu_time(uint32_t pid) {
    clockid_t clock;
    return clock_getcpuclockid((pid_t)pid, &clock) == 0 ? clock_read(clock) : 0;
}

static void advance_cpu_time(struct follower *follower, uint64_t cpu_time) {
    if (cpu_time <= follower->cpu_time)
        return;
    if (follower->is_member)
        follower->family->summed += cpu_time - follower->cpu_time;
    follower->cpu_time = cpu_time;
}

void followers_measure(struct followers *followers) {
    id_map_each (slot, &followers->by_pid)
        advance_cpu_time(slot->pointer, process_cpu_time((uint32_t)slot->key));
    vector_each (family, &followers->families)
        followers->cpu_time += family_measure(*family);
}

static void close_family(struct followers *followers, struct family *family) {
    SCOPED(id_list_free) id_list left = {0};
    if (family->processes)
        list_followers(followers, family, &left);
    vector_each (pid, &left)
        remove_follower(followers, followers_find(followers, *pid));
    followers->cpu_time += family_measure(family);
    family_close_events(family, &followers->source);
    id_map_free(&followers->chosen_events); // some may have been this family's
    free(family);
}

static void close_finished_families(struct followers *followers) {
    size_t kept = 0;
    vector_each (family, &followers->families) {
        if (family_is_finished(*family))
            close_family(followers, *family);
        else
            followers->families.items[kept++] = *family;
    }
    followers->families.count = kept;
}

void followers_close(struct followers *followers) {
    vector_each (family, &followers->families)
        close_family(followers, *family);
    vector_free(&followers->families);
    id_map_free(&followers->by_pid);
    id_map_free(&followers->chosen_events);
    id_map_free(&followers->counts);
    vector_free(&followers->joined);
    vector_free(&followers->ended_members);
    vector_free(&followers->ended_others);
    rings_close(&followers->source.rings);
    release_fd(&followers->file.fd);
}

static void add_code(struct follower *follower, struct code_range added) {
    vector_each (range, &follower->code) {
        if (range->start <= added.start && added.end <= range->end &&
            range->start - range->offset == added.start - added.offset)
            return;
    }
    if (follower->code.count < MOST_CODE_RANGES)
        vector_push(&follower->code, added);
}

struct code_search {
    struct file_id file;
    struct follower *follower;
};

static void add_code_if_watched(void *context, const struct proc_mapping *mapping) {
    struct code_search *search = context;
    if (file_id_equal(search->file,
                      (struct file_id){mapping->major, mapping->minor, mapping->inode}))
        add_code(search->follower,
                 (struct code_range){mapping->start, mapping->end, mapping->offset});
}

static void read_code(const struct followers *followers, struct follower *follower) {
    enum execution execution = watched_file_execution(&followers->file, follower->pid);
    if (execution == EXECUTES_NOTHING)
        return;
    follower->code.count = 0;
    proc_each_code_mapping(follower->pid, add_code_if_watched,
                           &(struct code_search){followers->file.in_maps, follower});
    set_member(follower, execution == EXECUTES_FILE || follower->code.count);
    follower->family->had_others |= !follower->is_member;
}

// A thread born meanwhile may have inherited some events, all or none, so it gets its own.
static struct error *attach_threads(struct followers *followers, struct follower *follower) {
    SCOPED(id_list_free) id_list tids = {0};
    for (int listing = 0; listing < MOST_THREAD_LISTINGS; listing++) {
        size_t before = follower->threads.count;
        tids.count = 0;
        proc_list_threads(follower->pid, &tids);
        vector_each (tid, &tids) {
            if (id_map_get(&follower->threads, *tid))
                continue;
            struct error *error = family_attach_thread(follower->family, &followers->source, *tid);
            if (error && error->errnum != ESRCH)
                return error;
            id_map_set(&follower->threads, *tid, !error);
            error_free(error);
        }
        if (follower->threads.count == before)
            break;
    }
    return follower->threads.count ? NULL : error_new("ESRCH", "it has ended");
}

static struct error *attach_process(struct followers *followers, uint32_t pid, bool stay) {
    struct family *family = xcalloc(1, sizeof *family);
    family->stays = stay;
    vector_push(&followers->families, family);
    struct follower *follower = add_follower(followers, family, pid);
    follower->cpu_time = process_cpu_time(pid);
    // It may be gone before its mappings are read.
    set_member(follower, !stay);
    struct error *error = attach_threads(followers, follower);
    if (follower->threads.count)
        read_code(followers, follower);
    else
        remove_follower(followers, follower);
    return error_context(error, "cannot follow process %u", pid);
}

static void list_unfollowed_children(const struct followers *followers, uint32_t parent,
                                     id_list *pids) {
    SCOPED(id_list_free) id_list children = {0};
    const struct follower *follower = followers_find(followers, parent);
    if (!follower)
        return;
    id_map_each (slot, &follower->threads)
        proc_list_children(parent, (uint32_t)slot->key, &children);
    vector_each (child, &children)
        if (watched_file_execution(&followers->file, *child) == EXECUTES_FILE)
            vector_push(pids, *child);
}

struct error *followers_attach(struct followers *followers, uint32_t pid, bool stay) {
    struct follower *known = followers_find(followers, pid);
    if (known) {
        known->family->stays |= stay;
        return NULL;
    }
    TRY(attach_process(followers, pid, stay));
    // Workers forked before or during the attachment.
    SCOPED(id_list_free) id_list workers = {0};
    list_unfollowed_children(followers, pid, &workers);
    for (size_t index = 0; index < workers.count; index++) {
        uint32_t worker = workers.items[index];
        if (followers_find(followers, worker))
            continue;
        struct error *error = attach_process(followers, worker, false);
        if (error && strcmp(error->code, "ESRCH") != 0)
            return error;
        error_free(error);
        list_unfollowed_children(followers, worker, &workers);
    }
    return NULL;
}

void followers_set_sampling(struct followers *followers, bool enabled) {
    if (followers->source.sampling.disabled == !enabled)
        return;
    followers->source.sampling.disabled = !enabled;
    vector_each (family, &followers->families)
        family_set_sampling(*family, enabled);
}

static void on_sample(struct followers *followers, struct follower *follower,
                      const struct record *record) {
    if (duplicates_is_one(&followers->chosen_events, record))
        return;
    advance_cpu_time(follower, follower->cpu_time + followers->source.sampling.sample_period);
    for (size_t index = follower->code.count; index-- > 0;) { // the newest mapping wins
        const struct code_range *range = &follower->code.items[index];
        if (record->sample.ip < range->start || record->sample.ip >= range->end)
            continue;
        uint64_t offset = record->sample.ip - range->start + range->offset;
        uint64_t count = id_map_get(&followers->counts, offset);
        if (count || followers->counts.count < MOST_OFFSETS)
            id_map_set(&followers->counts, offset, count + 1);
        else
            followers->lost++;
        return;
    }
}

static void on_fork(struct followers *followers, const struct record *record) {
    struct follower *parent = followers_find(followers, record->parent.pid);
    struct follower *follower = followers_find(followers, record->pid);
    if (!parent)
        return;
    if (!follower) {
        follower = add_follower(followers, parent->family, record->pid);
        set_member(follower, parent->is_member);
        vector_each (range, &parent->code)
            vector_push(&follower->code, *range);
    } else if (id_map_get(&follower->threads, record->tid)) {
        parent->family->overlaps = true;
    }
    id_map_set(&follower->threads, record->tid, 1);
}

static void on_exec(struct followers *followers, struct follower *follower) {
    remove_threads(followers, follower);
    id_map_set(&follower->threads, follower->pid, 1);
    follower->code.count = 0;
    follower->family->had_others = true;
    set_member(follower, false);
}

static void on_mapping(struct followers *followers, struct follower *follower,
                       const struct mmap_record *mmap) {
    struct file_id mapped = {mmap->major, mmap->minor, mmap->inode};
    if (!file_id_equal(mapped, followers->file.in_records))
        return;
    add_code(follower, (struct code_range){mmap->start, mmap->start + mmap->length, mmap->offset});
    if (!follower->is_member)
        vector_push(&followers->joined, follower->pid);
    set_member(follower, true);
}

static void on_record(void *context, const struct record *record) {
    struct followers *followers = context;
    struct follower *follower = followers_find(followers, record->pid);
    if (record->type == PERF_RECORD_LOST) {
        followers->lost += record->lost;
        followers->missed_records = true;
    } else if (record->type == PERF_RECORD_FORK) {
        on_fork(followers, record);
    } else if (!follower) {
        return;
    } else if (record->type == PERF_RECORD_SAMPLE) {
        on_sample(followers, follower, record);
    } else if (record->type == PERF_RECORD_MMAP2) {
        on_mapping(followers, follower, &record->mmap);
    } else if (record_is_exec(record)) {
        on_exec(followers, follower);
    } else if (record->type == PERF_RECORD_EXIT) {
        remove_thread(followers, follower, record->tid);
        if (!follower->threads.count)
            end_follower(followers, follower);
    }
}

void followers_drain(struct followers *followers) {
    rings_drain(&followers->source.rings, &followers->source.tracking, clock_now(),
                (struct record_sink){.add = on_record, .context = followers});
    close_finished_families(followers);
}

void followers_verify(struct followers *followers, bool reread_code) {
    SCOPED(id_list_free) id_list pids = {0};
    SCOPED(id_list_free) id_list gone = {0};
    list_followers(followers, NULL, &pids);
    vector_each (pid, &pids) {
        if (kill((pid_t)*pid, 0) < 0 && errno == ESRCH)
            vector_push(&gone, *pid);
        else if (reread_code)
            read_code(followers, followers_find(followers, *pid));
    }
    followers_drain(followers); // their last samples
    vector_each (pid, &gone)
        if (followers_find(followers, *pid))
            end_follower(followers, followers_find(followers, *pid));
}

size_t followers_member_count(const struct followers *followers) {
    size_t count = 0;
    vector_each (family, &followers->families)
        count += (*family)->members;
    return count;
}

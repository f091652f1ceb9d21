// The processes, threads and executable mappings that a stream of records describes.
#pragma once

#include "base/id_map.h"
#include "base/interner.h"
#include "base/vector.h"
#include "perf/mappings.h"
#include "perf/record.h"

// A process that this one was forked from, and whose generated code it has inherited.
struct ancestor {
    uint32_t pid;   // 0 for none
    uint64_t since; // as in `struct process`
    uint64_t fork;  // the time of the fork; 0 if that was before the first record
};

enum {
    ANCESTORS_KEPT = 3
};

struct process {
    uint32_t pid;
    uint32_t thread_count, running_threads; // the first also counts those that have just exited
    uint64_t since;      // of its fork or last exec; 0 if that was before the first record
    uint64_t generation; // rises whenever the mappings change
    struct mappings mappings;
    struct ancestor ancestors[ANCESTORS_KEPT]; // the parent first

    // For the owner of the table. A child inherits the first two, and exec clears the last two.
    const char *container; // one of the table's texts
    uint32_t runtimes;
    void *state;
};

// The state that capture/thread_names.c keeps for a thread. A rename resets it.
struct thread_naming {
    const char *kernel_name; // NULL until it may have been replaced
    uint64_t renamed, next_read;
    uint32_t renames, failures;
};

struct thread {
    uint32_t pid, tid;
    const char *name; // NULL when unknown
    uint64_t exited;  // 0 while it runs
    struct thread_naming naming;
};

struct thread_exit {
    uint32_t tid;
    uint64_t time;
};

// Start one as {.release_state = function}. Paths and names last until `tasks_evict`.
struct tasks {
    void (*release_state)(void *state);
    struct id_map processes, threads;
    VECTOR(struct thread_exit) exits;
    size_t forgotten_exits;
    size_t running_threads;
    struct interner texts;
};

void tasks_free(struct tasks *tasks);

void tasks_apply(struct tasks *tasks, const struct record *record);

// NULL when unknown. The pointers last until the next record is applied.
struct process *tasks_process(const struct tasks *tasks, uint32_t pid);
struct thread *tasks_thread(const struct tasks *tasks, uint32_t tid);

static inline const struct mapping *process_mapping(const struct process *process,
                                                    uint64_t address) {
    return mappings_find(&process->mappings, address);
}

// A mapping that was inherited is the process's own only from its fork on.
static inline uint64_t process_mapped_since(const struct process *process,
                                            const struct mapping *mapping) {
    return mapping->since > process->since ? mapping->since : process->since;
}

// As `tasks_apply` does for an MMAP2 record, and keeps `image` with the mapping.
void tasks_add_mapping(struct tasks *tasks, const struct record *record, void *image);

// For threads whose EXIT records will not come.
void tasks_end_threads(struct tasks *tasks, const struct process *process, uint64_t time);

// Forgets the threads that exited a while before `now`, and the texts that are no longer used.
void tasks_evict(struct tasks *tasks, uint64_t now);

struct process *tasks_add_process(struct tasks *tasks, uint32_t pid);
void tasks_remove_process(struct tasks *tasks, uint32_t pid);

// Whether the kernel's name for a mapping stands for memory with no file behind it.
bool mapping_path_is_anonymous(const char *path);

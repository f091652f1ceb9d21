// What C code reads from /proc.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/vector.h"

typedef VECTOR(uint32_t) id_list;

struct proc_mapping {
    uint64_t start, end, offset, inode;
    uint32_t major, minor;
    const char *path; // "" for anonymous memory
};

struct proc_usage {
    uint32_t parent, threads;
    bool is_fork;                            // it has not called exec since its fork
    uint64_t start_time;                     // ticks since boot
    uint64_t user, system;                   // nanoseconds
    uint64_t children_user, children_system; // of the children it has waited for
    uint64_t resident;                       // bytes
};

static inline void id_list_free(id_list *list) {
    vector_free(list);
}

// Appends the ids of the process's threads; none if it is gone.
void proc_list_threads(uint32_t pid, id_list *tids);

// Appends the processes that the thread has started, where the kernel lists them.
void proc_list_children(uint32_t pid, uint32_t tid, id_list *pids);

// The kernel's name for the thread, or NULL. The text lives in `storage`.
const char *proc_thread_name(uint32_t pid, uint32_t tid, struct buffer *storage);

// The letter of the thread's state, as `ps` shows it; 'X' if it is gone.
char proc_thread_state(uint32_t pid, uint32_t tid);

// Where a thread is blocked.
struct proc_call {
    int number; // of the system call; -1 for none
    uint64_t arguments[6];
    uint64_t sp, pc; // 0 in a kernel thread
};

// False if the thread can run, or may not be read.
bool proc_thread_call(uint32_t pid, uint32_t tid, struct proc_call *call);

// The nanoseconds that the thread has spent in the run queue, up to when it last got a CPU.
bool proc_thread_queue_time(uint32_t pid, uint32_t tid, uint64_t *queued);

// Returns S_IFSOCK, S_IFIFO or 0. This does not stat the file, because its file system may be hung.
uint16_t proc_descriptor_type(uint32_t pid, uint32_t tid, int descriptor);

// A number that stays the same for as long as the thread does not wake. 0 unless it sleeps.
uint64_t proc_thread_sleep(uint32_t pid, uint32_t tid);

// The thread's id in its own pid namespace.
bool proc_inner_tid(uint32_t pid, uint32_t tid, uint32_t *inner);

typedef void mapping_visitor(void *context, const struct proc_mapping *mapping);

// Visit each mapping that the thread sees, or each executable one, and return how many there were.
size_t proc_each_mapping(uint32_t tid, mapping_visitor *visit, void *context);
size_t proc_each_code_mapping(uint32_t tid, mapping_visitor *visit, void *context);

bool proc_read_usage(uint32_t pid, struct proc_usage *usage);

// Adds the CPU time that a file counts: a cgroup's cpu.stat or cpuacct.stat, or /proc/stat.
bool proc_add_group_usage(const char *path, struct proc_usage *total);

// The nanoseconds for which a cgroup has been throttled, on all CPUs together.
uint64_t proc_throttled_time(int directory);

// Appends the processes in a cgroup's directory and below it. False for a cgroup of threads.
bool proc_list_cgroup(int directory, id_list *pids);

enum {
    CONTAINER_ID_LENGTH = 64
};

// The id that the process's cgroups are named after, or "" if it is in no container. False if the
// process is gone.
bool proc_container_id(uint32_t pid, char id[CONTAINER_ID_LENGTH + 1]);

// A numeric setting under /proc/sys, or `fallback`.
long proc_sysctl(const char *name, long fallback);

// perf's records, as the rings and perf.data files hold them.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

// Written by perf itself, not the kernel: no later record is older than the previous such mark.
#define RECORD_FINISHED_ROUND 68

// Newer than the kernel headers that jitprof may be built with.
#define RECORD_CALLCHAIN_DEFERRED 22
#define CHAIN_USER_DEFERRED ((uint64_t)-640)

#define RECORD_KERNEL_PID UINT32_MAX
#define RECORD_GONE_TID UINT32_MAX // the kernel has already taken the exiting thread's id back
#define RECORD_ANONYMOUS_PATH "//anon"
#define RECORD_BUILD_ID_LIMIT 20

// What record_encode writes in a sample.
#define RECORD_JOURNAL_FIELDS                                                                      \
    (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |  \
     PERF_SAMPLE_CALLCHAIN)

// Frames with no address of their own get one from here, where no process can map anything. Each
// address in the upper half stands for a run of callers, which its symbol lists.
#define MADE_UP_START UINT64_C(0x0100000000000000)
#define MADE_UP_LENGTH (UINT64_C(1) << 40)
#define CALLER_RUNS_START (MADE_UP_START + MADE_UP_LENGTH / 2)
#define RUN_LENGTH 256
// The module of the made-up frame that says why a thread was not running.
#define THREAD_STATE_MODULE "thread state"

// What the kernel knows of why a thread is blocked.
struct wait_facts {
    int32_t call;       // the system call's number, or -1
    uint16_t file_mode; // of the descriptor that is its first argument, or the only one it polls
    bool is_known : 1, is_uninterruptible : 1, is_for_io : 1;
};

struct sample_record {
    uint64_t ip, period;
    uint64_t raw_word;     // the start of its raw data
    const uint64_t *chain; // leaf first, with PERF_CONTEXT_* marks
    size_t chain_length;
    const struct perf_branch_entry *branches; // those that were last taken, newest first
    size_t branch_count;
    const uint64_t *registers; // of a 64-bit user process, in the order of the mask's bits; or NULL
    const uint8_t *stack;      // from the user stack pointer upwards
    size_t stack_size;
    bool stack_is_cut; // the copy filled its space, so the real stack probably goes on
    // From the BPF copier: other memory, as `copier_piece`s, and its own name for the thread.
    const uint8_t *extras;
    size_t extras_size;
    size_t stack_span;      // as far as it was meant to be copied
    uint64_t copied_thread; // 0 without the copier
    struct wait_facts wait;
    bool is_of_sleeper; // it was not sampled, but read from user space as the copier would
};

struct deferred_record {
    uint64_t cookie;
    const uint64_t *chain; // leaf first, with no marks
    size_t chain_length;
};

struct mmap_record {
    uint64_t start, length, offset;
    uint32_t major, minor;
    uint64_t inode;
    const uint8_t *build_id; // takes the place of the device and inode
    size_t build_id_size;
    const char *path;
};

struct parent_record {
    uint32_t pid, tid;
    uint64_t since; // when it happened, which for a restated fork is before the record's time
};

// MMAP and MMAP2 both decode as PERF_RECORD_MMAP2. Pointers lead into the undecoded bytes.
struct record {
    uint32_t type;
    uint16_t misc;
    bool is_of_switch; // a live sample that was taken as its thread left the CPU
    uint32_t pid, tid, cpu;
    uint32_t event; // in a file with several: the index of the one that it belongs to
    uint64_t time, event_id;
    union {
        struct sample_record sample;
        struct deferred_record deferred;
        struct mmap_record mmap; // KSYMBOL too: a range of kernel code, with its name as the path
        const char *comm;
        struct parent_record parent; // FORK and EXIT
        uint64_t lost;
    };
};

// `bytes` is one whole record, aligned to 8. False when its fields do not fit in it.
bool record_decode(const struct perf_event_attr *attr, const void *bytes, size_t size,
                   struct record *record);

// Appends the record in the journal's layout, which has no room for registers or stack memory.
void record_encode(const struct record *record, struct buffer *out);

static inline bool record_is_exec(const struct record *record) {
    return record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC);
}

static inline bool record_is_switch(const struct record *record) {
    return record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;
}

static inline bool record_is_new_process(const struct record *record) {
    return record->type == PERF_RECORD_FORK && record->pid != record->parent.pid;
}

static inline bool sample_is_in_kernel(const struct record *record) {
    return (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

static inline bool chain_entry_is_mark(uint64_t entry) {
    return entry >= (uint64_t)PERF_CONTEXT_MAX;
}

// A chain known to reach its thread's first frame ends in a second user mark. perf skips it.
static inline bool chain_is_rooted(const uint64_t *chain, size_t length) {
    if (length < 3 || chain[length - 1] != (uint64_t)PERF_CONTEXT_USER)
        return false;
    for (size_t index = 0; index + 1 < length; index++)
        if (chain[index] == (uint64_t)PERF_CONTEXT_USER)
            return true;
    return false;
}

// Runs in the kernel at each sample. It copies the used part of the thread's stack, and whatever
// the process's plan asks for, into the CPU's ring. It understands none of it.
//
// A read cannot fault a page in, and fails as a whole. So after a failure memory is read page by
// page, and a page that is not present is left out.
#include <asm-generic/errno-base.h>
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "source/snapshot.h"

// The kernel lets only programs with a GPL-compatible licence read memory.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

// The fields that are read of the kernel's structures. libbpf finds their offsets.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct pt_regs {
    unsigned long sp;
};
struct mm_struct {
    unsigned long start_stack;
};
struct thread_struct {
    unsigned long fsbase; // x86-64
    struct {
        unsigned long tp_value; // arm64
    } uw;
};
struct inode {
    unsigned short i_mode;
};
struct file {
    struct inode *f_inode;
};
struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};
struct files_struct {
    struct fdtable *fdt;
};
struct task_struct {
    unsigned int __state; // 0 while it can run
    unsigned int flags;
    unsigned int in_iowait : 1;
    int tgid;
    struct files_struct *files;
    struct task_struct *group_leader, *real_parent;
    struct mm_struct *mm;
    struct thread_struct thread;
};
#pragma clang attribute pop

enum {
    FORKED_WITHOUT_EXEC = 0x40, // among a task's flags
    MOST_FORKS = 3,
    UNINTERRUPTIBLE = 2, // among its states

    // About this many switches are copied in each window, of all CPUs together.
    WINDOW_NANOSECONDS = 250000000,
    COPIES_IN_WINDOW = 250,
    MOST_SAVED = 1500, // unused copies that carry over, so that a burst is copied whole
};

// The verifier knows a program's context by the name of its type. In probe.bpf.c the copier is
// only a function, with another context.
#ifdef AT_PROBE
#define COPIER_ENTRY static __always_inline
#else
#define COPIER_ENTRY SEC("perf_event")
struct bpf_perf_event_data {
    __u64 unused;
};
#endif

const volatile struct copier_settings settings = {};

// All state is here, so that each function is verified once and not for each turn of a loop.
struct scratch {
    __u64 from, to; // what is left of the range being copied
    __u64 values[SNAPSHOT_VALUES];
    __u64 registers, thread_pointer, thread_word;
    __u16 next_step, has_begun_stack;
    __u16 is_stack, goes_by_pages;
    __u64 last_from, last_size, last_place; // of the newest piece
    __s64 failure;                          // of an output
    struct copier_output output;
    __u8 pieces[COPIER_OUTPUT_SIZE + sizeof(struct copier_piece) + COPIER_PAGE];
    struct snapshot_plan plan;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} rings SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct copier_thread));
} threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 4096);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct snapshot_plan));
} plans SEC(".maps");

struct switch_count {
    __u64 window_start, in_window, in_last_window;
    __s64 saved;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct switch_count));
} switches SEC(".maps");

static __always_inline struct scratch *get_scratch(void) {
    __u32 only = 0;
    return bpf_map_lookup_elem(&scratches, &only);
}

static __always_inline void send(struct bpf_perf_event_data *context, struct scratch *scratch) {
    __u64 size = scratch->output.size;
    barrier_var(size);
    if (size <= sizeof scratch->pieces)
        scratch->failure = bpf_perf_event_output(context, &rings, BPF_F_CURRENT_CPU,
                                                 &scratch->output, sizeof scratch->output + size);
    scratch->output.size = scratch->output.is_first = 0;
}

// Reads up to the end of a page, and at most `most` bytes, into the output at `filled`. Returns 0
// if that fails.
static __always_inline int add_piece(struct scratch *scratch, __u64 filled, __u64 most) {
    __u64 from = scratch->from, size = most - from % COPIER_PAGE;
    if (size > scratch->to - from)
        size = scratch->to - from;
    scratch->from += size;
    barrier_var(size);
    struct copier_piece *piece = (struct copier_piece *)&scratch->pieces[filled];
    scratch->last_size = 0;
    if (size > most || bpf_probe_read_user(piece + 1, size, (void *)from) != 0)
        return 0;
    *piece = (struct copier_piece){from, size, scratch->is_stack};
    scratch->last_from = from;
    scratch->last_size = size;
    scratch->last_place = filled + sizeof *piece;
    scratch->output.size = filled + sizeof *piece + ((size + 7) & ~7ULL);
    return 1;
}

// An empty output is filled by one read, which takes the whole of most stacks.
static __always_inline void copy_more(struct bpf_perf_event_data *context,
                                      struct scratch *scratch) {
    if (scratch->output.size >= COPIER_OUTPUT_SIZE)
        send(context, scratch);
    __u64 from = scratch->from, filled = scratch->output.size;
    barrier_var(filled);
    if (!scratch->output.size && !scratch->goes_by_pages) {
        if (add_piece(scratch, 0, COPIER_OUTPUT_SIZE + COPIER_PAGE))
            return;
        scratch->from = from;
        scratch->goes_by_pages = 1;
    } else if (filled < COPIER_OUTPUT_SIZE) {
        add_piece(scratch, filled, COPIER_PAGE);
    }
}

// The stack is copied first, but only after the plan's steps that may set where the stack ends.
static __always_inline int begin_stack(struct scratch *scratch) {
    if (scratch->has_begun_stack)
        return 0;
    scratch->from = scratch->output.stack_start;
    scratch->to = scratch->output.stack_end;
    return scratch->has_begun_stack = scratch->is_stack = 1;
}

// Loads a value, from the last copy if that holds it. Each read of the process is expensive.
static __always_inline __u64 load(const struct scratch *scratch, __u64 address, __u64 size) {
    __u64 offset = address - scratch->last_from, place = scratch->last_place + offset, word = 0;
    barrier_var(place);
    if (offset < scratch->last_size && offset + size <= scratch->last_size &&
        place <= sizeof scratch->pieces - sizeof word)
        return *(const __u64 *)&scratch->pieces[place] & ~0ULL >> (64 - 8 * size);
    bpf_probe_read_user(&word, size, (void *)address);
    return word;
}

// Returns 0 at the end of the plan.
static __always_inline int follow_step(struct scratch *scratch) {
    __u64 index = scratch->next_step;
    barrier_var(index);
    if (index >= SNAPSHOT_STEPS)
        return begin_stack(scratch);
    const struct snapshot_step *step = &scratch->plan.steps[index];
    if ((step->action == SNAPSHOT_COPY || step->action == SNAPSHOT_COPY_RANGE) &&
        begin_stack(scratch))
        return 1;
    scratch->next_step++;
    __u64 *value = &scratch->values[step->value % SNAPSHOT_VALUES];
    __u64 other = scratch->values[step->other % SNAPSHOT_VALUES], number = step->number, word = 0;
    scratch->is_stack = 0;
    switch (step->action) {
    case SNAPSHOT_CONSTANT:
        *value = number;
        return 1;
    case SNAPSHOT_REGISTER:
        bpf_probe_read_kernel(&word, sizeof word, (void *)(scratch->registers + (number & 0x1f8)));
        *value = word;
        return 1;
    case SNAPSHOT_THREAD_POINTER:
        *value = scratch->thread_pointer;
        return 1;
    case SNAPSHOT_THREAD_WORD:
        *value = scratch->thread_word;
        return 1;
    case SNAPSHOT_LOAD:
        *value = other ? load(scratch, other + number, ((step->size - 1) & 7) + 1) : 0;
        return 1;
    case SNAPSHOT_SCALE:
        *value = other ? (other << (step->size & 63)) + number : 0;
        return 1;
    case SNAPSHOT_ADD:
        *value += other;
        return 1;
    case SNAPSHOT_AND:
        *value = other & number;
        return 1;
    case SNAPSHOT_UNTAG:
        word = other & number;
        *value = word ? other / (word & -word) / 2 : 0;
        return 1;
    case SNAPSHOT_COPY:
        scratch->from = *value + number;
        scratch->to = *value ? scratch->from + step->size : 0;
        return 1;
    case SNAPSHOT_COPY_RANGE:
        scratch->from = *value;
        scratch->to = other > *value + number ? *value + number : other;
        return 1;
    case SNAPSHOT_STACK_END:
        if (!scratch->has_begun_stack &&
            *value - scratch->output.stack_start <= settings.deepest_stack) {
            scratch->output.stack_end = *value;
            scratch->output.is_cut = 0;
        }
        return 1;
    case SNAPSHOT_JUMP:
        scratch->next_step = number;
        return 1;
    case SNAPSHOT_JUMP_IF_BELOW:
        if (*value < other)
            scratch->next_step = number;
        return 1;
    case SNAPSHOT_JUMP_IF_ZERO:
        if (!*value)
            scratch->next_step = number;
        return 1;
    case SNAPSHOT_JUMP_IF_OTHER:
        if (*value != other)
            scratch->next_step = number;
        return 1;
    default:
        scratch->next_step = SNAPSHOT_STEPS;
        return begin_stack(scratch);
    }
}

// These two are not static, which has the verifier check each by itself. They return 0 when done.
__noinline int advance(struct bpf_perf_event_data *context) {
    struct scratch *scratch = get_scratch();
    if (!scratch || scratch->failure)
        return 0;
    if (scratch->from >= scratch->to)
        return follow_step(scratch);
    copy_more(context, scratch);
    return 1;
}

__noinline int advance_a_round(struct bpf_perf_event_data *context) {
    for (int turn = 0; turn < SNAPSHOT_ROUNDS; turn++)
        if (!advance(context))
            return 0;
    return 1;
}

static __always_inline __u64 thread_pointer_of(struct task_struct *task) {
    if (bpf_core_field_exists(task->thread.fsbase))
        return task->thread.fsbase;
    return task->thread.uw.tp_value;
}

// The first thread's stack ends at `start_stack`, and the C library puts any other's just below its
// thread pointer. Goroutines, fibers and signal stacks have no top that is known here.
static __always_inline void plan_stack(struct scratch *scratch, struct task_struct *task,
                                       __u64 start, __u64 limit) {
    __u64 top = task->mm->start_stack + sizeof top;
    if (top - start > settings.deepest_stack)
        top = scratch->thread_pointer;
    int has_top = top - start <= settings.deepest_stack;
    if (!limit)
        limit = has_top ? settings.deepest_stack : COPIER_USUAL_STACK;
    scratch->output.is_cut = !has_top || top - start > limit;
    scratch->output.stack_start = start;
    scratch->output.stack_end = scratch->output.is_cut ? start + limit : top;
}

// The plan is taken once, since a look-up would be most of the cost of each step.
static __always_inline void take_plan(struct scratch *scratch, struct task_struct *task) {
    scratch->next_step = SNAPSHOT_STEPS;
    for (int forks = 0; forks <= MOST_FORKS; forks++) {
        __u32 process = BPF_CORE_READ(task, tgid);
        const struct snapshot_plan *plan = bpf_map_lookup_elem(&plans, &process);
        if (plan && bpf_probe_read_kernel(&scratch->plan, sizeof *plan, plan) == 0)
            scratch->next_step = 0;
        if (plan || !(BPF_CORE_READ(task, group_leader, flags) & FORKED_WITHOUT_EXEC))
            return;
        task = BPF_CORE_READ(task, real_parent);
    }
}

static __always_inline int is_on_x86(void) {
    return bpf_core_field_exists(((struct task_struct *)0)->thread.fsbase);
}

// The context has the period after the registers. The verifier takes only a fixed offset into it.
static __always_inline int is_at_switch(const void *context) {
    __u64 period = 0;
#ifndef AT_PROBE
    if (settings.at_switches && is_on_x86())
        asm volatile("%0 = *(u64 *)(%1 + 168)" : "=r"(period) : "r"(context));
    else if (settings.at_switches)
        asm volatile("%0 = *(u64 *)(%1 + 272)" : "=r"(period) : "r"(context));
#endif
    return context && period == 1;
}

// Chooses at random, so that no pattern of waits is favoured. CPUs that race here only miscount.
static __always_inline int can_afford_switch(void) {
    __u32 only = 0;
    struct switch_count *count = bpf_map_lookup_elem(&switches, &only);
    if (!count)
        return 1;
    __u64 now = bpf_ktime_get_ns(), elapsed = now - count->window_start;
    if ((__s64)elapsed > WINDOW_NANOSECONDS) {
        count->in_last_window = count->in_window * WINDOW_NANOSECONDS / elapsed;
        __s64 left_over = elapsed / (WINDOW_NANOSECONDS / COPIES_IN_WINDOW) - count->in_window;
        if (left_over > 0)
            count->saved =
                count->saved + left_over < MOST_SAVED ? count->saved + left_over : MOST_SAVED;
        count->in_window = 0;
        count->window_start = now;
    }
    __u64 rate = ++count->in_window;
    if (rate < count->in_last_window)
        rate = count->in_last_window;
    if (rate <= COPIES_IN_WINDOW || bpf_get_prandom_u32() % rate < COPIES_IN_WINDOW)
        return 1;
    if (count->saved <= 0)
        return 0;
    count->saved--;
    return 1;
}

static __always_inline __u64 word_of(const struct pt_regs *registers, int on_x86, int on_arm64) {
    __u64 word = 0;
    bpf_probe_read_kernel(&word, sizeof word,
                          (const __u64 *)registers + (is_on_x86() ? on_x86 : on_arm64));
    return word;
}

// Records why the thread blocks. It does not know which system calls take a descriptor, so it
// guesses. If the arguments are an address and 1, they may be those of a poll on one descriptor.
static __always_inline void describe_wait(struct copier_output *output, struct task_struct *task,
                                          const struct pt_regs *registers) {
    output->is_blocked = 1;
    output->is_uninterruptible = (task->__state & UNINTERRUPTIBLE) != 0;
    output->is_for_io = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
    output->call = word_of(registers, 15, 35);
    __u64 first = word_of(registers, 14, 0);
    __u32 descriptor = first;
    if (first >> 31 && (__u32)word_of(registers, 13, 1) == 1)
        bpf_probe_read_user(&descriptor, sizeof descriptor, (void *)first);
    const struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = 0;
    if (descriptor < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(table, fd) + descriptor);
    if (file)
        output->file_mode = BPF_CORE_READ(file, f_inode, i_mode);
}

// Returning 1 lets the kernel write its own record, with the registers and the kernel's frames.
COPIER_ENTRY int copy(struct bpf_perf_event_data *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    int is_switch = is_at_switch(context);
    if (is_switch && ((settings.only_waits && !task->__state) || !can_afford_switch()))
        return 0;
    struct scratch *scratch = get_scratch();
    struct pt_regs *registers = (struct pt_regs *)bpf_task_pt_regs(task);
    // An io_uring worker has its process's memory, but no stack in it.
    if (!scratch || !task->mm || !registers->sp)
        return 1;
    __u64 thread = bpf_get_current_pid_tgid();
    const struct copier_thread *known = bpf_map_lookup_elem(&threads, &thread);
    __builtin_memset(scratch, 0, __builtin_offsetof(struct scratch, pieces));
    scratch->output.thread = thread;
    scratch->output.is_first = 1;
    if (is_switch && task->__state)
        describe_wait(&scratch->output, task, registers);
    take_plan(scratch, task);
    scratch->registers = (__u64)registers;
    scratch->thread_pointer = thread_pointer_of(task);
    scratch->thread_word = known ? known->word : 0;
    plan_stack(scratch, task, registers->sp, known ? known->stack_limit : 0);

    // A plan that goes round in circles must not cost the sample its stack.
    for (int round = 0; round < SNAPSHOT_ROUNDS && advance_a_round(context); round++)
        if (round == SNAPSHOT_ROUNDS / 8)
            begin_stack(scratch);
    if (!scratch->failure)
        send(context, scratch);
    // The kernel has counted an output that did not fit as one lost record. Nothing counts another
    // failure, as on a CPU that has been offline, so that sample stays and lacks its stack.
    return scratch->failure != -ENOSPC;
}

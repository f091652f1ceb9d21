#include "capture/sleepers.h"

#include <poll.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/memory.h"

#define NO_THREAD_POINTER UINT64_MAX

enum {
    LARGE_READ = 32 << 10,
    DEEPEST_STACK = 4 << 20,
    BLIND_COPY = 256 << 10, // of a stack whose top is not known
    MOST_CACHED = 64 << 20,
    GLIBC_BLOCK_SIZE = 2048,
    MUSL_WORDS_TO_TID = 10,
    LARGEST_MAPPING_SEARCHED = 256 << 10,

    // Places among a sample's registers.
    SAMPLED_FP = FOR_THIS_MACHINE(6, ARM64_FP),
    SAMPLED_SP = FOR_THIS_MACHINE(7, ARM64_SP),
    SAMPLED_PC = FOR_THIS_MACHINE(8, ARM64_PC),
};

void sleeper_free(struct sleeper *sleeper) {
    buffer_free(&sleeper->stack);
    buffer_free(&sleeper->extras);
}

// Appends the memory from `start` on, as far as it can be read.
static void copy_range(struct remote *memory, uint64_t start, uint64_t end, struct buffer *out) {
    size_t step = LARGE_READ;
    for (uint64_t at = start; at < end;) {
        size_t size = step - at % COPIER_PAGE;
        size = size < end - at ? size : end - at;
        if (remote_read(memory, at, buffer_reserve(out, size), size)) {
            out->size += size;
            at += size;
        } else if (step == COPIER_PAGE) {
            return;
        } else {
            step = COPIER_PAGE;
        }
    }
}

// Finds a glibc thread's control block through its robust futex list, which lies in that block. On
// x86-64 the block starts at the thread pointer, and has its own address in its first and third
// words. On arm64 it ends at the thread pointer, and any address in it is near enough for a plan.
static uint64_t find_glibc_block(struct remote *memory, uint32_t tid) {
    uint64_t list = 0, words[GLIBC_BLOCK_SIZE / WORD + 2];
    size_t size;
    if (syscall(SYS_get_robust_list, tid, &list, &size) < 0 || !list || HAS_LINK_REGISTER)
        return list;
    uint64_t start = list - GLIBC_BLOCK_SIZE;
    if (!remote_read(memory, start, words, sizeof words))
        return 0;
    for (size_t index = GLIBC_BLOCK_SIZE / WORD; index-- > 0;)
        if (words[index] == start + index * WORD && words[index + 2] == words[index])
            return words[index];
    return 0;
}

struct block_search {
    struct remote *memory;
    uint32_t inner_tid;
    uint64_t found;
};

// musl's block starts with its own address, and has the thread's id a few words on.
static void search_musl_block(struct block_search *search, uint64_t start, uint64_t end) {
    SCOPED(buffer_free) struct buffer copy = {0};
    copy_range(search->memory, start, end, &copy);
    const uint64_t *words = (const void *)copy.bytes;
    for (size_t index = 0; index + MUSL_WORDS_TO_TID < copy.size / WORD && !search->found;
         index++) {
        if (words[index] != start + index * WORD || words[index + 1] == words[index])
            continue;
        for (size_t field = 2; field <= MUSL_WORDS_TO_TID; field++)
            if ((uint32_t)words[index + field] == search->inner_tid)
                search->found = words[index];
    }
}

static void search_mapping(void *context, const struct proc_mapping *mapping) {
    struct block_search *search = context;
    bool may_hold_it = !*mapping->path || strstr(mapping->path, "musl");
    if (!search->found && may_hold_it && mapping->end - mapping->start <= LARGEST_MAPPING_SEARCHED)
        search_musl_block(search, mapping->start, mapping->end);
}

static bool uses_musl(const struct process *process) {
    mappings_each(mapping, &process->mappings) {
        if (strstr(mapping->path, "musl"))
            return true;
    }
    return false;
}

// Only ptrace could ask for the register, so this looks for the block that it points to.
static uint64_t find_thread_pointer(const struct sleeper *sleeper, struct remote *memory,
                                    uint64_t sp) {
    uint32_t pid = sleeper->process->pid;
    struct block_search search = {.memory = memory};
    if (!uses_musl(sleeper->process))
        search.found = find_glibc_block(memory, sleeper->tid);
    else if (!proc_inner_tid(pid, sleeper->tid, &search.inner_tid))
        return 0;
    else if (sleeper->tid == pid)
        proc_each_mapping(pid, search_mapping, &search);
    else
        search_musl_block(&search, sp - sp % WORD, sp + DEEPEST_STACK);
    return search.found ? search.found : NO_THREAD_POINTER;
}

static struct wait_facts read_facts(const struct sleeper *sleeper, struct remote *memory,
                                    const struct proc_call *call) {
    uint32_t pid = sleeper->process->pid;
    struct wait_facts facts = {.is_known = true, .call = call->number};
    facts.is_uninterruptible = proc_thread_state(pid, sleeper->tid) == 'D';
    facts.is_for_io = call->number < 0; // a long wait outside a system call is mostly for a page
    uint64_t descriptor = call->arguments[0];
    struct pollfd polled;
    if (descriptor > INT32_MAX && call->arguments[1] == 1 &&
        remote_read(memory, descriptor, &polled, sizeof polled))
        descriptor = (uint64_t)polled.fd;
    if (call->number >= 0 && descriptor <= INT32_MAX)
        facts.file_mode = proc_descriptor_type(pid, sleeper->tid, (int)descriptor);
    return facts;
}

static void copy_memory(struct sleeper *sleeper, struct walker *walker,
                        struct remote_cache *pages) {
    struct remote *memory = pages->source;
    uint64_t sp = sleeper->call.sp;
    if (!*sleeper->thread_pointer)
        *sleeper->thread_pointer = find_thread_pointer(sleeper, memory, sp);
    struct snapshot_thread thread = {.sp = sp};
    if (*sleeper->thread_pointer != NO_THREAD_POINTER)
        thread.pointer = *sleeper->thread_pointer;
    const struct snapshot_plan *plan =
        walker_plan_for(walker, sleeper->process, sleeper->tid, &thread.word);
    uint64_t top = snapshot_take(plan, &pages->remote, thread, &sleeper->extras);
    if (top - sp > DEEPEST_STACK)
        top = thread.pointer;
    bool has_top = top - sp <= DEEPEST_STACK;
    size_t most = sleeper->tid == sleeper->process->pid ? DEEPEST_STACK : BLIND_COPY;
    copy_range(memory, sp, has_top ? top : sp + most, &sleeper->stack);
    sleeper->is_cut = !has_top && sleeper->stack.size == most;
}

static bool locate(struct sleeper *sleeper, struct walker *walker) {
    const struct proc_call *call = &sleeper->call;
    walker_visit(walker, sleeper->process);
    sleeper->from = clock_now();
    if (!proc_thread_call(sleeper->process->pid, sleeper->tid, &sleeper->call))
        return false;
    return !call->sp || (call->sp | call->pc) > UINT32_MAX; // or it is a 32-bit process
}

// A plan may search a list of all threads, so their reads share a cache. That is filled only after
// all of them have been seen asleep.
void sleepers_copy(struct sleeper *sleepers, size_t count, struct walker *walker) {
    for (size_t index = 0; index < count; index++)
        if (!locate(&sleepers[index], walker))
            sleepers[index].from = 0;
    SCOPED(remote_cache_free) struct remote_cache pages = remote_cache_new(NULL, MOST_CACHED);
    for (struct sleeper *sleeper = sleepers; sleeper < sleepers + count; sleeper++) {
        struct remote *memory = &process_state(sleeper->process)->live.remote;
        if (pages.source != memory || pages.size > MOST_CACHED / 2) {
            remote_cache_free(&pages);
            pages.source = memory;
        }
        if (sleeper->from && sleeper->call.sp) {
            sleeper->registers[SAMPLED_FP] = UNKNOWN_FRAME_POINTER;
            sleeper->registers[SAMPLED_SP] = sleeper->call.sp;
            sleeper->registers[SAMPLED_PC] = sleeper->call.pc;
            sleeper->facts = read_facts(sleeper, memory, &sleeper->call);
            copy_memory(sleeper, walker, &pages);
        }
        sleeper->until = sleeper->from ? clock_now() : 0;
    }
}

struct sampled_stack sleeper_walk(const struct sleeper *sleeper, struct walker *walker) {
    if (!sleeper->registers[SAMPLED_SP]) // a kernel thread
        return (struct sampled_stack){.rooted = true};
    struct record record = {
        .type = PERF_RECORD_SAMPLE,
        .misc = PERF_RECORD_MISC_USER,
        .pid = sleeper->process->pid,
        .tid = sleeper->tid,
        .time = sleeper->until,
        .sample = {.registers = sleeper->registers,
                   .stack = (const uint8_t *)sleeper->stack.bytes,
                   .stack_size = sleeper->stack.size,
                   .stack_is_cut = sleeper->is_cut,
                   .extras = (const uint8_t *)sleeper->extras.bytes,
                   .extras_size = sleeper->extras.size,
                   .is_of_sleeper = true},
    };
    struct walked walked;
    walker_walk(walker, sleeper->process, &record, &walked);
    return walked.stack;
}

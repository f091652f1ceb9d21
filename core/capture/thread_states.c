#include "capture/thread_states.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/memory.h"

#define STATE(text)                                                                                \
    { .kind = SYMBOL_MARKER, .module = THREAD_STATE_MODULE, .name = (text) }

const struct symbol STATE_QUEUED = STATE("[waiting for a CPU]");
const struct symbol STATE_THROTTLED = STATE("[throttled]");
const struct symbol STATE_BLOCKED = STATE("[blocked]");
const struct symbol STATE_UNKNOWN = STATE("[state unknown]");

enum subject {
    ANYTHING,
    DESCRIPTOR, // the first argument is one, or the only one that is polled
    FILES,
};

struct call {
    const char *name;
    int number;
    enum subject subject;
};

#define CALL(name, subject)                                                                        \
    { #name, SYS_##name, subject }

// clang-format off
static const struct call CALLS[] = {
    CALL(futex, ANYTHING), CALL(epoll_pwait, ANYTHING), CALL(pselect6, ANYTHING),
    CALL(nanosleep, ANYTHING), CALL(clock_nanosleep, ANYTHING), CALL(restart_syscall, ANYTHING),
    CALL(sched_yield, ANYTHING), CALL(rt_sigtimedwait, ANYTHING), CALL(rt_sigsuspend, ANYTHING),
    CALL(wait4, ANYTHING), CALL(waitid, ANYTHING), CALL(clone, ANYTHING), CALL(execve, ANYTHING),
    CALL(mmap, ANYTHING), CALL(munmap, ANYTHING), CALL(mprotect, ANYTHING),
    CALL(madvise, ANYTHING), CALL(brk, ANYTHING), CALL(membarrier, ANYTHING),
    CALL(semop, ANYTHING), CALL(semtimedop, ANYTHING), CALL(msgrcv, ANYTHING),
    CALL(msgsnd, ANYTHING), CALL(mq_timedreceive, ANYTHING), CALL(mq_timedsend, ANYTHING),
    CALL(flock, ANYTHING), CALL(fcntl, ANYTHING), CALL(ioctl, ANYTHING), CALL(close, ANYTHING),
    CALL(io_getevents, ANYTHING), CALL(io_uring_enter, ANYTHING), CALL(epoll_pwait2, ANYTHING),
    CALL(clone3, ANYTHING),

    CALL(read, DESCRIPTOR), CALL(readv, DESCRIPTOR), CALL(pread64, DESCRIPTOR),
    CALL(preadv, DESCRIPTOR), CALL(preadv2, DESCRIPTOR), CALL(write, DESCRIPTOR),
    CALL(writev, DESCRIPTOR), CALL(pwrite64, DESCRIPTOR), CALL(pwritev, DESCRIPTOR),
    CALL(pwritev2, DESCRIPTOR), CALL(recvfrom, DESCRIPTOR), CALL(recvmsg, DESCRIPTOR),
    CALL(recvmmsg, DESCRIPTOR), CALL(sendto, DESCRIPTOR), CALL(sendmsg, DESCRIPTOR),
    CALL(sendmmsg, DESCRIPTOR), CALL(accept, DESCRIPTOR), CALL(accept4, DESCRIPTOR),
    CALL(connect, DESCRIPTOR), CALL(sendfile, DESCRIPTOR), CALL(splice, DESCRIPTOR),
    CALL(ppoll, DESCRIPTOR),

    CALL(openat, FILES), CALL(newfstatat, FILES), CALL(statx, FILES), CALL(fstat, FILES),
    CALL(getdents64, FILES), CALL(fsync, FILES), CALL(fdatasync, FILES), CALL(sync, FILES),
    CALL(syncfs, FILES), CALL(sync_file_range, FILES), CALL(msync, FILES), CALL(fallocate, FILES),
    CALL(ftruncate, FILES), CALL(renameat2, FILES), CALL(unlinkat, FILES), CALL(mkdirat, FILES),
    CALL(faccessat, FILES), CALL(copy_file_range, FILES), CALL(io_submit, FILES),

#ifdef SYS_poll // newer architectures lack the calls that have a successor
    CALL(epoll_wait, ANYTHING), CALL(select, ANYTHING), CALL(pause, ANYTHING),
    CALL(vfork, ANYTHING), CALL(poll, DESCRIPTOR), CALL(open, FILES), CALL(stat, FILES),
    CALL(lstat, FILES), CALL(rename, FILES), CALL(unlink, FILES), CALL(mkdir, FILES),
    CALL(access, FILES),
#endif
};
// clang-format on

struct made_state {
    struct symbol symbol;
    char name[64];
};

void blocked_states_free(struct blocked_states *states) {
    id_map_each (slot, &states->made)
        free(slot->pointer);
    id_map_free(&states->made);
}

static const struct call *find_call(int number) {
    for (size_t index = 0; index < COUNT_OF(CALLS); index++)
        if (CALLS[index].number == number)
            return &CALLS[index];
    return NULL;
}

// A sleep that no signal ends may also be for one of the kernel's locks, and so for no disk.
static const char *detail_of(const struct call *call, struct wait_facts facts) {
    enum subject subject = call ? call->subject : ANYTHING;
    if (subject == DESCRIPTOR && S_ISSOCK(facts.file_mode))
        return ": socket";
    if (subject == DESCRIPTOR && S_ISFIFO(facts.file_mode))
        return ": pipe";
    return facts.is_uninterruptible && (facts.is_for_io || subject != ANYTHING) ? ": disk" : "";
}

const struct symbol *blocked_state_of(struct blocked_states *states, struct wait_facts facts) {
    if (!facts.is_known)
        return &STATE_BLOCKED;
    const struct call *call = find_call(facts.call);
    const char *detail = detail_of(call, facts);
    uint64_t key =
        id_pair(call ? (uint32_t)(call - CALLS) + 1 : 0, *detail ? (uint8_t)detail[2] : 0U);
    struct made_state *made = id_map_get_pointer(&states->made, key);
    if (!made) {
        made = xcalloc(1, sizeof *made);
        (void)snprintf(made->name, sizeof made->name, "[blocked%s%s%s]", call ? " in " : "",
                       call ? call->name : "", detail);
        made->symbol = (struct symbol)STATE(made->name);
        id_map_set_pointer(&states->made, key, made);
    }
    return &made->symbol;
}

#include "linux/spool.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "linux/fork.h"

#define MOST_WAITING ((off_t)256 << 20)

// From here to run_spool, the code runs after fork.

struct spool {
    int source, reader, store;
    off_t sent, kept; // offsets in the store
    char chunk[64 << 10];
};

static void take_in(struct spool *spool) {
    ssize_t size = recv(spool->source, spool->chunk, sizeof spool->chunk, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size > 0 && spool->kept < MOST_WAITING &&
        pwrite(spool->store, spool->chunk, (size_t)size, spool->kept) == size) {
        spool->kept += size;
    } else {
        close(spool->source);
        spool->source = -1;
    }
}

static bool pass_on(struct spool *spool) {
    ssize_t size = pread(spool->store, spool->chunk, sizeof spool->chunk, spool->sent);
    if (size > 0)
        size = send(spool->reader, spool->chunk, (size_t)size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    spool->sent += size;
    if (spool->sent < spool->kept)
        return true;
    spool->sent = spool->kept = 0;
    return ftruncate(spool->store, 0) == 0;
}

// Runs in a session of its own, so that it gets no signal that is meant for jitprof's job.
static _Noreturn void run_spool(int source, int reader) {
    if (setsid() < 0 || !fork_close_descriptors((int[]){source, reader}, 2, false))
        _exit(1);
    struct spool spool = {.source = source, .reader = reader, .store = memfd_create("jitprof", 0)};
    while (spool.source >= 0 || spool.kept) {
        struct pollfd ends[] = {{spool.source, POLLIN, 0}, {reader, spool.kept ? POLLOUT : 0, 0}};
        if (poll(ends, COUNT_OF(ends), -1) < 0 || (ends[1].revents & ~POLLOUT))
            break;
        if (ends[0].revents)
            take_in(&spool);
        if (ends[1].revents && !pass_on(&spool))
            break;
    }
    _exit(0);
}

struct error *spool_start(int source, int *spooled, pid_t *child) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno("cannot start a helper process");
    SCOPED_FD int ours = ends[0];
    SCOPED_FD int theirs = ends[1];
    pid_t pid = fork_with_signals_blocked();
    if (pid < 0)
        return error_errno("cannot start a helper process");
    if (pid == 0)
        run_spool(source, theirs);
    *child = pid;
    *spooled = take_fd(&ours);
    return NULL;
}

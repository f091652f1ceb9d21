#include "linux/process.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "linux/proc_scan.h"

int process_open_pidfd(pid_t pid) {
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

static bool started_at(pid_t pid, uint64_t start_time) {
    struct proc_usage usage;
    return proc_read_usage((uint32_t)pid, &usage) && usage.start_time == start_time;
}

struct error *process_send_signal(pid_t pid, uint64_t start_time, int number) {
    // Opened before the check, so that it cannot be of a later process with the same pid.
    SCOPED_FD int pidfd = process_open_pidfd(pid);
    if (!started_at(pid, start_time))
        return error_new("ESRCH", "process %d has ended", pid);
    long sent =
        pidfd >= 0 ? syscall(SYS_pidfd_send_signal, pidfd, number, NULL, 0) : kill(pid, number);
    return sent < 0 ? error_errno("cannot signal process %d", pid) : NULL;
}

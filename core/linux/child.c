#include "linux/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "base/vector.h"
#include "linux/fork.h"
#include "linux/isolation.h"

enum {
    EXEC_TIMEOUT_MS = 30000,
    REAP_TIMEOUT_MS = 500,
    CANNOT_RUN = 127,
    LOWEST_PRIORITY = 19,
    IO_PRIORITY_OF_PROCESS = 1,
    IO_PRIORITY_IDLE = 3 << 13,
};

struct start_failure {
    int errnum;
    bool in_chdir;
};

static struct rlimit original_limit;
static VECTOR(pid_t) abandoned;

void child_raise_own_descriptor_limit(void) {
    if (getrlimit(RLIMIT_NOFILE, &original_limit) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){original_limit.rlim_max, original_limit.rlim_max});
}

static void reset_signals(bool uninterrupted) {
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t blocked;
    sigemptyset(&blocked);
    if (uninterrupted) {
        // Both, since some programs set a handler regardless, and others clear the mask.
        sigaction(SIGINT, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
        sigaddset(&blocked, SIGINT);
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

// Copies of our descriptors would keep pipes open and locks held for as long as the pause lasts.
static bool arrange_descriptors(const struct child_request *request, int gate) {
    for (int fd = 0; fd < 3; fd++)
        if (request->standard[fd] >= 0 && dup2(request->standard[fd], fd) < 0)
            return false;
    int kept[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, gate};
    return fork_close_descriptors(kept, COUNT_OF(kept), !request->inert) &&
           (!original_limit.rlim_max || setrlimit(RLIMIT_NOFILE, &original_limit) == 0);
}

// A sandbox may forbid any of these, which is no reason not to run.
static void step_into_background(void) {
    setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY);
    syscall(SYS_ioprio_set, IO_PRIORITY_OF_PROCESS, 0, IO_PRIORITY_IDLE);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    SCOPED_FD int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0 && write(score, "1000", 4) < 0)
        return;
}

static bool limit_memory(uint64_t bytes) {
    struct rlimit limit;
    return getrlimit(RLIMIT_DATA, &limit) == 0 &&
           (limit.rlim_cur <= bytes || setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes}) == 0);
}

static bool confine(const struct child_request *request, pid_t parent) {
    if (request->substitute &&
        !isolation_substitute_file(request->substitute, request->substituted))
        return false;
    if (request->background)
        step_into_background();
    if (request->tied && (setpgid(0, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0))
        return false;
    if (request->tied && getppid() != parent)
        _exit(CANNOT_RUN);
    return !request->memory_limit || limit_memory(request->memory_limit);
}

static _Noreturn void become_command(const struct child_request *request, int gate, pid_t parent) {
    struct start_failure failure = {0};
    if (!arrange_descriptors(request, gate) || !confine(request, parent))
        failure = (struct start_failure){.errnum = errno};
    else if (request->directory && chdir(request->directory) < 0)
        failure = (struct start_failure){.errnum = errno, .in_chdir = true};
    reset_signals(request->uninterrupted);
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
        _exit(CANNOT_RUN);
    if (!failure.errnum) {
        environ = request->environment;
        if (!request->inert)
            execvp(request->arguments[0], request->arguments); // glibc's does not allocate
        else if (isolation_forbid_effects())
            execv(request->arguments[0], request->arguments); // with no fallback to a shell
        failure.errnum = errno;
    }
    send(gate, &failure, sizeof failure, MSG_NOSIGNAL);
    _exit(CANNOT_RUN);
}

static void reap_abandoned(void) {
    size_t kept = 0;
    vector_each (pid, &abandoned)
        if (waitpid(*pid, NULL, WNOHANG) == 0)
            abandoned.items[kept++] = *pid;
    abandoned.count = kept;
}

struct error *child_start(const struct child_request *request, struct child *child) {
    reap_abandoned();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno("cannot start a process");
    SCOPED_FD int ours = ends[0];
    SCOPED_FD int theirs = ends[1];
    pid_t parent = getpid();
    pid_t pid = fork_with_signals_blocked();
    if (pid < 0)
        return error_errno("cannot start a process");
    if (pid == 0)
        become_command(request, theirs, parent);
    *child =
        (struct child){.pid = pid, .paused = true, .tied = request->tied, .gate = take_fd(&ours)};
    return NULL;
}

struct error *child_release(struct child *child) {
    if (!child->paused)
        return NULL;
    child->paused = false;
    SCOPED_FD int gate = take_fd(&child->gate);
    if (send(gate, "", 1, MSG_NOSIGNAL) != 1)
        return error_new("ESRCH", "it ended before it could start");
    struct pollfd answer = {.fd = gate, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&answer, 1, EXEC_TIMEOUT_MS)) != 1)
        return error_new("timeout", "it did not start within %d s", EXEC_TIMEOUT_MS / 1000);
    struct start_failure failure;
    if (read(gate, &failure, sizeof failure) != sizeof failure)
        return NULL; // the exec closed the other end
    child->reaped = TEMP_FAILURE_RETRY(waitpid(child->pid, &child->status, 0)) == child->pid;
    errno = failure.errnum;
    return error_errno(failure.in_chdir ? "cannot enter its working folder" : "exec failed");
}

bool child_reap(struct child *child) {
    if (child->reaped)
        return true;
    if (child->tied) {
        siginfo_t ended = {0};
        if (waitid(P_PID, (id_t)child->pid, &ended, WEXITED | WNOHANG | WNOWAIT) < 0 ||
            !ended.si_pid)
            return false;
        kill(-child->pid, SIGKILL); // until the leader is reaped, no other group can have its id
    }
    struct rusage usage = {0};
    child->reaped = wait4(child->pid, &child->status, WNOHANG, &usage) == child->pid;
    child->cpu_seconds = (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                         (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
    return child->reaped;
}

void child_reap_soon(pid_t pid) {
    reap_abandoned();
    for (int waited = 0; waited < REAP_TIMEOUT_MS; waited++) {
        if (waitpid(pid, NULL, WNOHANG) != 0)
            return;
        poll(NULL, 0, 1);
    }
    vector_push(&abandoned, pid);
}

void child_abandon(struct child *child) {
    if (child->paused)
        close(child->gate);
    if (child->pid && !child_reap(child)) {
        if (child->tied)
            kill(-child->pid, SIGKILL);
        if (child->paused || child->tied)
            child_reap_soon(child->pid);
        else
            vector_push(&abandoned, child->pid);
    }
    *child = (struct child){0};
}

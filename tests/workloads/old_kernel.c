// A stand-in for Linux 4.18 or 5.15: runs a command under a seccomp filter that fails the system
// calls, fanotify events and perf_event_attr fields that came later, with that kernel's errno.
// For 4.18 it also refuses BPF programs, as all of jitprof's need later helpers. Files in /proc and
// /sys and all behaviour remain those of the real kernel.
//
//   old_kernel 4.18|5.15 LOG COMMAND...      LOG gets a line for each refusal
#include <err.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

// What each kernel does not have yet. From 424 on, all architectures number their calls alike.
static const struct kernel {
    const char *release;
    unsigned first_new_call;
    uint64_t new_fanotify_events;
    size_t attr_size;
    unsigned first_new_attr_bit;
    uint64_t first_new_sample_field;
    bool loads_bpf;
} kernels[] = {
    {"4.18", SYS_pidfd_send_signal, FAN_OPEN_EXEC | FAN_OPEN_EXEC_PERM | FAN_RENAME,
     PERF_ATTR_SIZE_VER5, 29 /* ksymbol */, PERF_SAMPLE_AUX, false},
    {"5.15", SYS_futex_waitv, FAN_RENAME, PERF_ATTR_SIZE_VER7, 38 /* after sigtrap */,
     PERF_SAMPLE_WEIGHT_STRUCT << 1, true},
};

static const struct kernel *kernel;
static FILE *refusals;

static int refuse(int failure, const char *what) {
    (void)fprintf(refusals, "%s\n", what);
    return failure;
}

static int judge_attr(const struct seccomp_notif *call) {
    union {
        struct perf_event_attr attr;
        uint64_t words[sizeof(struct perf_event_attr) / 8];
    } copy;
    struct iovec here = {&copy, sizeof copy}, there = {(void *)call->data.args[0], sizeof copy};
    if (process_vm_readv((pid_t)call->pid, &here, 1, &there, 1, 0) != sizeof copy)
        return refuse(EFAULT, "unreadable perf_event_attr");
    for (size_t word = kernel->attr_size / 8; word < sizeof copy / 8; word++)
        if (copy.words[word] && word < copy.attr.size / 8)
            return refuse(E2BIG, "perf_event_attr.size");
    uint64_t bits = copy.words[offsetof(struct perf_event_attr, read_format) / 8 + 1];
    if (bits >> kernel->first_new_attr_bit)
        return refuse(EINVAL, "perf_event_attr bit");
    if (copy.attr.sample_type >= kernel->first_new_sample_field)
        return refuse(EINVAL, "perf_event_attr.sample_type");
    return copy.attr.read_format >= PERF_FORMAT_LOST ? refuse(EINVAL, "PERF_FORMAT_LOST") : 0;
}

// Returns the errno, or 0 to let the call through.
static int judge(const struct seccomp_notif *call) {
    switch (call->data.nr) {
    case SYS_perf_event_open:
        return judge_attr(call);
    case SYS_fanotify_mark:
        return call->data.args[2] & kernel->new_fanotify_events ? refuse(EINVAL, "fanotify") : 0;
    case SYS_bpf:
        return call->data.args[0] == BPF_PROG_LOAD && !kernel->loads_bpf ? refuse(EINVAL, "BPF")
                                                                         : 0;
    case SYS_faccessat2:
        return refuse(ENOSYS, "faccessat2");
    case SYS_pidfd_open:
        return refuse(ENOSYS, "pidfd_open");
    case SYS_openat2:
        return refuse(ENOSYS, "openat2");
    case SYS_clone3:
        return refuse(ENOSYS, "clone3");
    case SYS_fsopen:
        return refuse(ENOSYS, "fsopen");
    default:
        (void)fprintf(refusals, "system call %d\n", call->data.nr);
        return ENOSYS;
    }
}

// The filter covers this process too, which makes none of the calls that it catches.
static int install_filter(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, kernel->first_new_call, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fanotify_mark, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                        &program);
}

static void end_with_child(int number) {
    int status = 0;
    (void)number;
    wait(&status);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

int main(int count, char **arguments) {
    for (size_t index = 0; count >= 4 && index < sizeof kernels / sizeof *kernels; index++)
        if (strcmp(arguments[1], kernels[index].release) == 0)
            kernel = &kernels[index];
    if (!kernel)
        errx(2, "usage: old_kernel 4.18|5.15 LOG COMMAND...");
    refusals = fopen(arguments[2], "ae");
    if (!refusals)
        err(1, "%s", arguments[2]);
    setlinebuf(refusals);
    int listener = install_filter();
    if (listener < 0)
        err(1, "seccomp");

    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = end_with_child, .sa_flags = SA_NOCLDSTOP},
              NULL);
    pid_t child = fork();
    if (child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
        execvp(arguments[3], arguments + 3);
    if (child <= 0)
        err(1, "%s", arguments[3]);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
            continue; // the caller was interrupted
        struct seccomp_notif_resp answer = {.id = call.id, .error = -judge(&call)};
        answer.flags = answer.error ? 0 : (uint32_t)SECCOMP_USER_NOTIF_FLAG_CONTINUE;
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
}

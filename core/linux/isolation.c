#include "linux/isolation.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/memory.h"

#ifdef __x86_64__
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

static bool write_setting(const char *path, const char *text) {
    SCOPED_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, text, strlen(text)) >= 0;
}

// A user who is not root may mount only in a user namespace. It keeps their own ids.
static bool enter_user_namespace(void) {
    char users[32], groups[32];
    snprintf(users, sizeof users, "%u %u 1", geteuid(), geteuid());
    snprintf(groups, sizeof groups, "%u %u 1", getegid(), getegid());
    return unshare(CLONE_NEWUSER) == 0 && write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/uid_map", users) &&
           write_setting("/proc/self/gid_map", groups);
}

// Later mounts stay with this process and its children.
static bool keep_mounts_private(void) {
    return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0;
}

bool isolation_substitute_file(const char *file, const char *path) {
    return (geteuid() == 0 || enter_user_namespace()) && keep_mounts_private() &&
           mount(file, path, NULL, MS_BIND, NULL) == 0;
}

// Makes the devices in /dev unusable, since merely opening one can have effects, such as arming a
// watchdog. A process that may not mount is not the host's root, and cannot open such a device.
static bool close_devices(void) {
    unsigned long flags = MS_REMOUNT | MS_BIND | MS_NODEV | MS_NOSUID | MS_NOEXEC;
    return !keep_mounts_private() || mount(NULL, "/dev", NULL, flags, NULL) == 0 || errno == EINVAL;
}

// Root keeps only the right to get at another user's program.
static bool drop_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {0}, kept[2] = {0};
    if (syscall(SYS_capget, &header, held) < 0)
        return false;
    kept[0].effective = kept[0].permitted = held[0].permitted & (1U << CAP_DAC_OVERRIDE);
    return syscall(SYS_capset, &header, kept) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

// System calls that are allowed. Writing is harmless, because only the standard streams are ever
// open for writing.
static const uint32_t HARMLESS_CALLS[] = {
    SYS_execve,
    SYS_exit,
    SYS_exit_group,
    SYS_brk,
    SYS_mmap,
    SYS_mprotect,
    SYS_mremap,
    SYS_munmap,
    SYS_read,
    SYS_readv,
    SYS_pread64,
    SYS_lseek,
    SYS_close,
    SYS_write,
    SYS_writev,
    SYS_sendto,
    SYS_fstat,
    SYS_newfstatat,
    SYS_statx,
    SYS_statfs,
    SYS_fstatfs,
    SYS_faccessat,
    SYS_readlinkat,
    SYS_getdents64,
    SYS_getcwd,
    SYS_uname,
    SYS_sysinfo,
    SYS_getrandom,
    SYS_clock_gettime,
    SYS_clock_getres,
    SYS_gettimeofday,
    SYS_getpid,
    SYS_getppid,
    SYS_gettid,
    SYS_getuid,
    SYS_geteuid,
    SYS_getgid,
    SYS_getegid,
    SYS_getrlimit,
    SYS_sched_getaffinity,
    SYS_futex,
    SYS_set_tid_address,
    SYS_set_robust_list,
    SYS_rseq,
    SYS_rt_sigaction,
    SYS_rt_sigprocmask,
    SYS_rt_sigreturn,
    SYS_sigaltstack,
#ifdef __x86_64__
    SYS_arch_prctl,
    SYS_access,
    SYS_stat,
    SYS_lstat,
    SYS_readlink,
    SYS_time,
#endif
};
// clang-format on

// Libraries make these while they start, and go on without them.
static const uint32_t DECLINED_CALLS[] = {SYS_ioctl, SYS_fcntl, SYS_madvise, SYS_prctl};

// A call that is harmless if some bits of one argument have a certain value.
struct condition {
    uint32_t call, argument, mask, value;
};

struct filter {
    struct sock_filter steps[256];
    unsigned short count;
};

static void add_step(struct filter *filter, uint16_t code, uint32_t operand) {
    filter->steps[filter->count++] = (struct sock_filter)BPF_STMT(code, operand);
}

static void skip_unless(struct filter *filter, uint32_t value, uint8_t steps) {
    filter->steps[filter->count++] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, steps);
}

static void answer_if(struct filter *filter, uint32_t value, uint32_t answer) {
    skip_unless(filter, value, 1);
    add_step(filter, BPF_RET, answer);
}

static void allow_on_condition(struct filter *filter, struct condition condition) {
    skip_unless(filter, condition.call, 5);
    add_step(filter, BPF_LD | BPF_ABS,
             (uint32_t)offsetof(struct seccomp_data, args) + 8 * condition.argument);
    add_step(filter, BPF_ALU | BPF_AND, condition.mask);
    answer_if(filter, condition.value, SECCOMP_RET_ALLOW);
    add_step(filter, BPF_RET, SECCOMP_RET_KILL_PROCESS);
}

static bool filter_system_calls(void) {
    uint32_t self = (uint32_t)getpid(), changing = O_ACCMODE | O_CREAT | O_TRUNC;
    const struct condition conditions[] = {
        {SYS_openat, 2, changing, O_RDONLY},
#ifdef __x86_64__
        {SYS_open, 1, changing, O_RDONLY},
#endif
        {SYS_prlimit64, 0, UINT32_MAX, 0},
        // An abort must still look like one.
        {SYS_tgkill, 0, UINT32_MAX, self},
        {SYS_tkill, 0, UINT32_MAX, self},
    };
    struct filter filter = {0};
    add_step(&filter, BPF_LD | BPF_ABS, offsetof(struct seccomp_data, arch));
    filter.steps[filter.count++] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCHITECTURE, 1, 0);
    add_step(&filter, BPF_RET, SECCOMP_RET_KILL_PROCESS);
    add_step(&filter, BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr));
    for (size_t index = 0; index < COUNT_OF(HARMLESS_CALLS); index++)
        answer_if(&filter, HARMLESS_CALLS[index], SECCOMP_RET_ALLOW);
    for (size_t index = 0; index < COUNT_OF(DECLINED_CALLS); index++)
        answer_if(&filter, DECLINED_CALLS[index], SECCOMP_RET_ERRNO | EINVAL);
    for (size_t index = 0; index < COUNT_OF(conditions); index++)
        allow_on_condition(&filter, conditions[index]);
    add_step(&filter, BPF_RET, SECCOMP_RET_KILL_PROCESS);
    struct sock_fprog program = {filter.count, filter.steps};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

bool isolation_forbid_effects(void) {
    // A limit of 1 also stops a core dump to a handler such as systemd-coredump. A limit of 0 does
    // not.
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
    return setrlimit(RLIMIT_CPU, &(struct rlimit){1, 2}) == 0 && close_devices() &&
           drop_capabilities() && filter_system_calls();
}

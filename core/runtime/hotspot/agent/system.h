// The system calls that the agent makes. It has no C library, so that it loads under any.
#pragma once

#include <asm/unistd.h>
#include <stddef.h>
#include <stdint.h>

#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/prctl.h>

// Returns the result, or a negated errno. A port needs only another branch here.
static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#else
#error "system_call is not written for this architecture"
#endif
}

static inline long system_retry(long number, long a, long b, long c, long d) {
    long result;
    do
        result = system_call(number, a, b, c, d, 0, 0);
    while (result == -EINTR);
    return result;
}

struct system_time {
    long seconds, nanoseconds;
};

struct system_piece {
    const void *bytes;
    size_t size;
};

static inline int system_open(const char *path, int flags) {
    flags |= O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    return (int)system_retry(__NR_openat, AT_FDCWD, (long)path, flags, 0);
}

static inline void system_close(int fd) {
    if (fd >= 0)
        system_call(__NR_close, fd, 0, 0, 0, 0, 0);
}

static inline long system_read(int fd, void *bytes, size_t size) {
    return system_retry(__NR_read, fd, (long)bytes, (long)size, 0);
}

static inline long system_write(int fd, const struct system_piece *pieces, size_t count) {
    return system_retry(__NR_writev, fd, (long)pieces, (long)count, 0);
}

static inline long system_write_at(int fd, const void *bytes, size_t size, size_t offset) {
    return system_retry(__NR_pwrite64, fd, (long)bytes, (long)size, (long)offset);
}

static inline long system_pipe(int ends[2]) {
    return system_retry(__NR_pipe2, (long)ends, O_CLOEXEC, 0, 0);
}

static inline long system_try_shared_lock(int fd) {
    return system_retry(__NR_flock, fd, LOCK_SH | LOCK_NB, 0, 0);
}

static inline uint64_t system_now(void) {
    const long clock_monotonic = 1;
    struct system_time now = {0, 0};
    system_retry(__NR_clock_gettime, clock_monotonic, (long)&now, 0, 0);
    return (uint64_t)now.seconds * 1000000000 + (uint64_t)now.nanoseconds;
}

static inline void system_sleep(long milliseconds) {
    struct system_time left = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    system_retry(__NR_nanosleep, (long)&left, (long)&left, 0, 0);
}

// Zeroed memory, or NULL.
static inline void *system_map(size_t size) {
    long address = system_call(__NR_mmap, 0, (long)size, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return address < 0 ? NULL : (void *)address;
}

static inline void system_unmap(void *bytes, size_t size) {
    if (bytes)
        system_retry(__NR_munmap, (long)bytes, (long)size, 0, 0);
}

static inline void system_name_thread(const char *name) {
    system_retry(__NR_prctl, PR_SET_NAME, (long)name, 0, 0);
}

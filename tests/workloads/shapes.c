// Spends its CPU time under one particular shape of stack, and prints "ready" first.
//
//   shapes MODE SECONDS [ARGUMENT...]
//
//   clock            in the vDSO, called through the PLT
//   kernel           in read(2)
//   deep FRAMES      at the bottom of a recursion whose frames take 256 bytes each
//   wakeups          in bursts of some 20 microseconds, between sleeps of 100
//   signal           in a signal handler
//   thread           in a second thread, after the first has exited
//   exec COMMAND...  in spin(), and then becomes COMMAND
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define DISTINCT __attribute__((noinline))
#else
#define DISTINCT __attribute__((noipa))
#endif

static double seconds, deadline;

DISTINCT static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

// On a busy machine the deadline moves, until the process has had its seconds of CPU time.
DISTINCT static int extend_deadline(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    double missing = seconds - (double)used.tv_sec - (double)used.tv_nsec / 1e9;
    deadline = now() + missing;
    return missing > 0;
}

DISTINCT static void spin(void) {
    while (now() < deadline || extend_deadline())
        for (volatile int step = 0; step < 100000; step++) {
        }
}

DISTINCT static void watch_clock(void) {
    while (now() < deadline || extend_deadline()) {
    }
}

DISTINCT static void nap_often(void) {
    while (now() < deadline) {
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        for (volatile int step = 0; step < 60000; step++) {
        }
    }
}

DISTINCT static void read_zeros(void) {
    static char zeros[1 << 20];
    int fd = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && (now() < deadline || extend_deadline()) &&
           read(fd, zeros, sizeof zeros) > 0) {
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
DISTINCT static int descend(long depth) {
    volatile char padding[232] = {0};
    if (depth > 1)
        descend(depth - 1);
    else
        spin();
    return padding[0];
}

DISTINCT static void on_signal(int number) {
    (void)number;
    spin(); // NOLINT(bugprone-signal-handler)
}

DISTINCT static void interrupted(void) {
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
}

DISTINCT static void *second_thread(void *unused) {
    spin();
    return unused;
}

int main(int count, char **arguments) {
    if (count < 3)
        errx(2, "usage: shapes MODE SECONDS [ARGUMENT...]");
    const char *mode = arguments[1];
    seconds = strtod(arguments[2], NULL);
    deadline = now() + seconds;
    puts("ready");
    fflush(stdout);

    if (strcmp(mode, "clock") == 0) {
        watch_clock();
    } else if (strcmp(mode, "wakeups") == 0) {
        nap_often();
    } else if (strcmp(mode, "kernel") == 0) {
        read_zeros();
    } else if (strcmp(mode, "deep") == 0 && count > 3) {
        descend(strtol(arguments[3], NULL, 10));
    } else if (strcmp(mode, "signal") == 0) {
        interrupted();
    } else if (strcmp(mode, "thread") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, second_thread, NULL);
        pthread_exit(NULL);
    } else if (strcmp(mode, "exec") == 0 && count > 3) {
        spin();
        execv(arguments[3], arguments + 3);
        err(1, "%s", arguments[3]);
    } else {
        errx(2, "unknown mode %s", mode);
    }
    return 0;
}

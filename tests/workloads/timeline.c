// Threads whose time goes to known places.
//
//   timeline hung          threads that block for good, each in its own way
//   timeline hidden        one that does so on a stack that cannot be read, beside "mixer"
//   timeline busy          "mixer" works and sleeps in turn, on one CPU with two "rival"s
//   timeline chatty N      "chatty" makes N rounds of three short waits, and prints their totals;
//                          "slow" blocks for good after SIGUSR1
//   timeline pace N STEPS  two threads on one CPU take N turns of STEPS each, and print the time
#include <alloca.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static int sockets[2], pipes[2], replies[2];
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static volatile long sink;
static sigset_t cue;

static double microseconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static double now(void) {
    return microseconds(CLOCK_MONOTONIC);
}

static void start(const char *name, void *(*work)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    pthread_create(&thread, &attributes, work, argument);
    pthread_setname_np(thread, name);
}

// These two leave frame records behind, in what becomes the unused buffer of `read_socket`.
APART static void stale_inner(void) {
    volatile char room[64] = {0};
    sink += room[1] + getpid();
}

APART static void stale_outer(void) {
    volatile char room[64] = {0};
    stale_inner();
    sink += room[1];
}

APART static void read_socket(void) {
    char unused[600];
    sink += read(sockets[0], unused, sizeof unused);
}

APART static void read_pipe(size_t size) {
    sink += read(pipes[0], alloca(size), size);
}

APART static void *socket_reader(void *unused) {
    stale_outer();
    read_socket();
    return unused;
}

APART static void *pipe_reader(void *unused) {
    stale_outer();
    read_pipe(700);
    return unused;
}

APART static void *poller(void *unused) {
    sink += poll(&(struct pollfd){.fd = sockets[0], .events = POLLIN}, 1, -1);
    return unused;
}

APART static void descend(int depth) {
    volatile char room[200] = {0};
    if (depth)
        descend(depth - 1);
    else
        pthread_mutex_lock(&held);
    sink += room[1];
}

APART static void *locker(void *unused) {
    descend(1500); // more than a sample at a switch would copy
    return unused;
}

static _Atomic int hidden_tid;
static void *mixer(void *unused);

APART static void *hidden(void *unused) {
    hidden_tid = gettid();
    sink += read(pipes[0], &hidden_tid, 1);
    return unused;
}

static int is_blocked(int tid) {
    char path[64], text[256] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", tid);
    FILE *file = fopen(path, "re");
    if (file && fgets(text, sizeof text, file))
        sink++;
    if (file)
        fclose(file);
    return *text >= '0' && *text <= '9';
}

static void start_hidden(void) {
    size_t size = 1 << 20;
    void *stack = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, size);
    pthread_create(&thread, &attributes, hidden, NULL);
    while (!is_blocked(hidden_tid))
        usleep(1000);
    start("mixer", mixer, NULL); // before the other's control block is out of reach
    mprotect(stack, size, PROT_NONE);
}

APART static void work(double length) {
    for (double end = microseconds(CLOCK_THREAD_CPUTIME_ID) + length;
         microseconds(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int turn = 0; turn < 20000; turn++)
            sink++;
}

APART static void *rival(void *unused) {
    while (now() > 0)
        work(1e6);
    return unused;
}

// As a batch thread it does not take the CPU from another when it wakes.
APART static void *mixer(void *unused) {
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    while (now() > 0) {
        work(200);
        usleep(5000);
    }
    return unused;
}

// The first two are much alike in length, which is where thinning could favour one.
#define WAIT(name, length)                                                                         \
    APART static double name(void) {                                                               \
        double before = now();                                                                     \
        nanosleep(&(struct timespec){.tv_nsec = (length)}, NULL);                                  \
        return now() - before;                                                                     \
    }
WAIT(wait_a, 30000)
WAIT(wait_b, 55000)
WAIT(wait_c, 250000)

APART static void wait_long(void) {
    puts("blocking");
    fflush(stdout);
    pause();
}

APART static void *slow(void *unused) {
    int number;
    sigwait(&cue, &number);
    wait_long();
    return unused;
}

APART static void *chatty(void *rounds) {
    prctl(PR_SET_TIMERSLACK, 1);
    double a = 0, b = 0, c = 0;
    for (long round = strtol(rounds, NULL, 10); round > 0; round--) {
        a += wait_a();
        b += wait_b();
        c += wait_c();
    }
    printf("waited %.0f %.0f %.0f\n", a, b, c);
    exit(0);
}

APART static void take_turns(int from, int to, long turns, long steps) {
    for (char byte; turns > 0 && read(from, &byte, 1) == 1; turns--) {
        for (long step = 0; step < steps; step++)
            sink++;
        sink += write(to, &byte, 1);
    }
}

static long steps_in_turn;

APART static void *partner(void *unused) {
    take_turns(pipes[0], replies[1], __LONG_MAX__, steps_in_turn);
    return unused;
}

static void stay_on_one_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

static int pace(long switches, long steps) {
    stay_on_one_cpu();
    steps_in_turn = steps;
    start("partner", partner, NULL);
    double before = now(), used_before = microseconds(CLOCK_PROCESS_CPUTIME_ID);
    sink += write(pipes[1], "", 1);
    take_turns(replies[0], pipes[1], switches / 2, steps);
    printf("took %.0f, on a CPU %.0f\n", now() - before,
           microseconds(CLOCK_PROCESS_CPUTIME_ID) - used_before);
    return 0;
}

int main(int count, char **arguments) {
    const char *mode = count > 1 ? arguments[1] : "";
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) < 0 || pipe(pipes) < 0 || pipe(replies) < 0)
        return 1;
    if (strcmp(mode, "hung") == 0) {
        pthread_mutex_lock(&held);
        start("socket", socket_reader, NULL);
        start("pipe", pipe_reader, NULL);
        start("poller", poller, NULL);
        start("locker", locker, NULL);
    } else if (strcmp(mode, "hidden") == 0) {
        start_hidden();
    } else if (strcmp(mode, "busy") == 0) {
        stay_on_one_cpu();
        start("rival", rival, NULL);
        start("rival", rival, NULL);
        start("mixer", mixer, NULL);
    } else if (strcmp(mode, "chatty") == 0 && count > 2) {
        sigaddset(&cue, SIGUSR1);
        pthread_sigmask(SIG_BLOCK, &cue, NULL);
        start("slow", slow, NULL);
        start("chatty", chatty, arguments[2]);
    } else if (strcmp(mode, "pace") == 0 && count > 3) {
        return pace(strtol(arguments[2], NULL, 10), strtol(arguments[3], NULL, 10));
    } else {
        return 2;
    }
    puts("ready");
    fflush(stdout);
    return pause();
}

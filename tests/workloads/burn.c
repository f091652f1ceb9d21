// Spends 75% of its CPU time in heavy() and 25% in light(), and prints "ready" once it does.
//
//   burn [--seconds S] [MODE]      ends by itself after S seconds (60)
//   burn --cpu-seconds S [MODE]    or once it has used that much CPU time, if MODE does not fork
//
//   plain                  one thread
//   threads [COUNT]        COUNT threads (2000) that take turns of 2 ms, so that one CPU is busy
//   brief                  one thread after another, each living for 2 ms
//   idle                   sleeps
//   children [COUNT]       forks a child for each tenth of a second of work, COUNT at a time (1)
//   dlopen LIBRARY [MS]    sleeps for MS (500), then loads libburn.so and works inside it
//
// Compiled with -DBURN_LIBRARY this file is libburn.so.
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define DISTINCT __attribute__((noinline, aligned(64)))
#else
#define DISTINCT __attribute__((noipa, aligned(64)))
#endif

// Each step waits for the one before, so the speed does not depend on where the code lies.
#define STEP(x) ((x) ^= (x) << 13, (x) ^= (x) >> 7, (x) ^= (x) << 17)

void burn_round(uint64_t steps);

// The volatile result makes gcc build a frame, which it leaves out of a leaf that needs no stack.
DISTINCT static uint64_t heavy(uint64_t x, uint64_t steps) {
    while (steps--)
        STEP(x);
    volatile uint64_t result = x;
    return result;
}

DISTINCT static uint64_t light(uint64_t x, uint64_t steps) {
    while (steps--)
        STEP(x);
    volatile uint64_t result = x;
    return result;
}

// Does `steps` steps on average. Length and order vary, so no sampling period can lock on.
DISTINCT void burn_round(uint64_t steps) {
    static uint64_t state = 0x2545f4914f6cdd1dU;
    uint64_t quarter = steps / 8 + state % (steps / 4 + 1);
    if (state >> 63)
        state = light(heavy(state, 3 * quarter), quarter);
    else
        state = heavy(light(state, quarter), 3 * quarter);
}

#ifndef BURN_LIBRARY

// Rounds much longer than a sampling period keep the sampling error of the shares small.
enum {
    ROUND_MS = 12,
    STACK_BYTES = 128 * 1024
};

static double deadline;
static clockid_t deadline_clock = CLOCK_MONOTONIC;
static uint64_t steps_per_ms;
static sem_t *turns;
static long thread_count;

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool time_left(void) {
    return seconds_on(deadline_clock) < deadline;
}

static void calibrate(void) {
    const uint64_t quarter = 250000;
    double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    light(heavy(1, 3 * quarter), quarter);
    double ms = (seconds_on(CLOCK_THREAD_CPUTIME_ID) - start) * 1e3;
    steps_per_ms = (uint64_t)(4 * (double)quarter / (ms > 0.1 ? ms : 0.1));
}

static void say_ready(void) {
    puts("ready");
    fflush(stdout);
}

static void sleep_ms(long ms) {
    nanosleep(&(struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000}, NULL);
}

static pthread_t start_thread(void *(*work)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    int failure = pthread_create(&thread, &attributes, work, argument);
    if (failure)
        errx(1, "cannot start a thread: %s", strerror(failure));
    pthread_attr_destroy(&attributes);
    return thread;
}

static void run_plain(void) {
    say_ready();
    while (time_left())
        burn_round(ROUND_MS * steps_per_ms);
}

static void run_idle(void) {
    say_ready();
    sleep_ms((long)((deadline - seconds_on(deadline_clock)) * 1e3));
}

static void *burn_2ms(void *unused) {
    for (int i = 0; i < 4; i++)
        burn_round(steps_per_ms / 2);
    return unused;
}

static void *take_turns(void *argument) {
    sem_t *mine = argument, *next = turns + (mine - turns + 1) % thread_count;
    for (;;) {
        if (sem_wait(mine) != 0)
            continue;
        burn_2ms(NULL);
        sem_post(next);
    }
    return NULL;
}

static void run_threads(long count) {
    thread_count = count;
    turns = calloc((size_t)count, sizeof *turns);
    if (!turns)
        err(1, "calloc");
    for (long i = 0; i < count; i++) {
        sem_init(&turns[i], 0, 0);
        start_thread(take_turns, &turns[i]);
    }
    sem_post(&turns[0]);
    run_idle();
}

static void run_brief(void) {
    say_ready();
    while (time_left())
        pthread_join(start_thread(burn_2ms, NULL), NULL);
}

static void run_children(long count) {
    say_ready();
    for (long running = 0; time_left(); running++) {
        if (running == count && wait(NULL) > 0)
            running--;
        // Each child starts from another random state.
        burn_round(1000);
        pid_t child = fork();
        if (child < 0)
            err(1, "fork");
        if (child == 0) {
            for (int i = 0; i < 100 / ROUND_MS; i++)
                burn_round(ROUND_MS * steps_per_ms);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

static void run_library(const char *path, long delay_ms) {
    say_ready();
    sleep_ms(delay_ms);
    void *library = dlopen(path, RTLD_NOW);
    void (*round)(uint64_t) = library ? (void (*)(uint64_t))dlsym(library, "burn_round") : NULL;
    if (!round)
        errx(1, "%s", dlerror());
    while (time_left())
        round(ROUND_MS * steps_per_ms);
}

static long positive(const char *text, long otherwise) {
    long value = text ? strtol(text, NULL, 10) : otherwise;
    if (value <= 0)
        errx(2, "%s is not a positive number", text);
    return value;
}

int main(int argc, char **argv) {
    double seconds = 60;
    bool counts_cpu = argc > 2 && strcmp(argv[1], "--cpu-seconds") == 0;
    if (counts_cpu)
        deadline_clock = CLOCK_PROCESS_CPUTIME_ID;
    if (counts_cpu || (argc > 2 && strcmp(argv[1], "--seconds") == 0)) {
        seconds = strtod(argv[2], NULL);
        argv += 2;
    }
    deadline = seconds_on(deadline_clock) + seconds;
    calibrate();

    const char *mode = argv[1] ? argv[1] : "plain";
    if (strcmp(mode, "plain") == 0)
        run_plain();
    else if (strcmp(mode, "threads") == 0)
        run_threads(positive(argv[2], 2000));
    else if (strcmp(mode, "brief") == 0)
        run_brief();
    else if (strcmp(mode, "idle") == 0)
        run_idle();
    else if (strcmp(mode, "children") == 0)
        run_children(positive(argv[2], 1));
    else if (strcmp(mode, "dlopen") == 0 && argv[2])
        run_library(argv[2], positive(argv[3], 500));
    else
        errx(2, "usage: [--seconds S] plain|threads [N]|brief|idle|children [N]|dlopen LIB [MS]");
    return 0;
}

#endif

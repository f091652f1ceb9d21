// Times what a profiler costs it, under 13 KB of stack, and prints the median in nanoseconds.
//
//   interrupted spin     the length of an interruption
//   interrupted switch   the time for one switch between two threads on one CPU
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    FRAMES = 52,
    SPIN_TIME = 400000000,
    SHORTEST_GAP = 1000,
    // A burst fits the sample buffers, and the pause lets them drain: a lost sample costs less.
    BURSTS = 20,
    ROUNDS = 100,
    PAUSE = 30000000,
};

static long times[1 << 16];
static size_t count;
static int there[2], back[2];

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void spin(void) {
    for (long last = now(), end = last + SPIN_TIME; last < end;) {
        long time = now();
        if (time - last > SHORTEST_GAP && count < sizeof times / sizeof *times)
            times[count++] = time - last;
        last = time;
    }
}

static void ask(void) {
    char byte = 0;
    for (int burst = 0; burst < BURSTS; burst++) {
        nanosleep(&(struct timespec){.tv_nsec = PAUSE}, NULL);
        for (int round = 0; round < ROUNDS; round++) {
            long start = now();
            if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
                err(1, "pipe");
            times[count++] = (now() - start) / 2;
        }
    }
    close(there[1]);
}

static void answer(void) {
    char byte;
    while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) static int descend(int depth, void (*work)(void)) {
    volatile char padding[224] = {0};
    if (depth > 1)
        descend(depth - 1, work);
    else
        work();
    return padding[0];
}

static void *run(void *work) {
    descend(FRAMES, *(void (**)(void))work);
    return NULL;
}

static int compare(const void *first, const void *second) {
    long difference = *(const long *)first - *(const long *)second;
    return (difference > 0) - (difference < 0);
}

int main(int argument_count, char **arguments) {
    if (argument_count != 2)
        errx(2, "usage: interrupted spin|switch");
    cpu_set_t cpus = {0};
    CPU_SET((size_t)sched_getcpu(), &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus) < 0 || pipe(there) < 0 || pipe(back) < 0)
        err(1, "cannot prepare");
    void (*works[])(void) = {answer, strcmp(arguments[1], "spin") == 0 ? spin : ask};
    pthread_t threads[2];
    for (size_t index = 0; index < 2; index++)
        if (pthread_create(&threads[index], NULL, run, (void *)&works[index]) != 0)
            errx(1, "cannot start a thread");
    pthread_join(threads[1], NULL);
    qsort(times, count, sizeof *times, compare);
    printf("median %ld of %zu\n", times[count / 2], count);
    return 0;
}

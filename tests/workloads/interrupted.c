// Prints the median length of its interruptions in nanoseconds, under 13 KB of stack.
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    FRAMES = 52,
    SPIN_TIME = 400000000,
    SHORTEST_GAP = 1000,
};

static long times[1 << 16];
static size_t count;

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

// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) static int descend(int depth) {
    volatile char padding[224] = {0};
    if (depth > 1)
        descend(depth - 1);
    else
        spin();
    return padding[0];
}

static void *run(void *unused) {
    descend(FRAMES);
    return unused;
}

static int compare(const void *first, const void *second) {
    long difference = *(const long *)first - *(const long *)second;
    return (difference > 0) - (difference < 0);
}

int main(void) {
    cpu_set_t cpus = {0};
    CPU_SET((size_t)sched_getcpu(), &cpus);
    pthread_t thread;
    if (sched_setaffinity(0, sizeof cpus, &cpus) < 0 || pthread_create(&thread, NULL, run, NULL))
        errx(1, "cannot prepare");
    pthread_join(thread, NULL);
    qsort(times, count, sizeof *times, compare);
    printf("median %ld of %zu\n", times[count / 2], count);
    return 0;
}

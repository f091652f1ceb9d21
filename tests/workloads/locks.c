// "clerk" waits 20 ms for a mutex, 10 ms for a read-write lock and 5 ms for a condition in turn,
// while the first thread holds each. It prints the microseconds that it saw pass in the first two.
//
//   locks ROUNDS
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
static sem_t taken, done;
static long rounds;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

__attribute__((noinline)) static double take_mutex(void) {
    double start = now();
    pthread_mutex_lock(&mutex);
    double waited = now() - start;
    pthread_mutex_unlock(&mutex);
    return waited;
}

__attribute__((noinline)) static double read_table(void) {
    double start = now();
    pthread_rwlock_rdlock(&table);
    double waited = now() - start;
    pthread_rwlock_unlock(&table);
    return waited;
}

__attribute__((noinline)) static void await_news(void) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    long nanoseconds = until.tv_nsec + 5000000;
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    pthread_mutex_lock(&mutex);
    pthread_cond_clockwait(&news, &mutex, CLOCK_MONOTONIC, &until);
    pthread_mutex_unlock(&mutex);
}

// The time in which this thread could have run, but had no CPU.
static double queued(void) {
    char text[128] = "", *after_running;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (!file || !fgets(text, sizeof text, file) || fclose(file) != 0)
        abort();
    (void)strtod(text, &after_running);
    return strtod(after_running, NULL) / 1e3;
}

static void *clerk(void *unused) {
    pthread_setname_np(pthread_self(), "clerk");
    double for_mutex = 0, for_table = 0;
    for (long round = 0; round < rounds; round++) {
        sem_wait(&taken);
        for_mutex += take_mutex();
        for_table += read_table();
        await_news();
        sem_post(&done);
    }
    printf("waited %.0f %.0f, queued %.0f\n", for_mutex, for_table, queued());
    return unused;
}

int main(int count, char **arguments) {
    if (count < 2)
        return 2;
    rounds = strtol(arguments[1], NULL, 10);
    sem_init(&taken, 0, 0);
    sem_init(&done, 0, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, clerk, NULL);
    for (long round = 0; round < rounds; round++) {
        pthread_mutex_lock(&mutex);
        pthread_rwlock_wrlock(&table);
        sem_post(&taken);
        usleep(20 * 1000);
        pthread_mutex_unlock(&mutex);
        usleep(10 * 1000);
        pthread_rwlock_unlock(&table);
        sem_wait(&done);
    }
    return pthread_join(thread, NULL);
}

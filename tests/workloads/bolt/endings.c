// Calls `counted` a known number of times, in ways that a profile could lose or count twice.
//
//     endings exit|_exit|kill|threads|forks|daemon
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CALLS = 200000,
    WORKERS = 3
};

static volatile unsigned sink;

__attribute__((noipa)) void counted(unsigned turn) {
    for (unsigned step = 0; step < 20; step++)
        sink += turn;
}

__attribute__((noipa)) void *work(void *unused) {
    for (unsigned turn = 0; turn < CALLS; turn++)
        counted(turn);
    return unused;
}

static void work_in_threads(void) {
    pthread_t threads[WORKERS];
    for (int index = 0; index < WORKERS; index++)
        pthread_create(&threads[index], NULL, work, NULL);
    for (int index = 0; index < WORKERS; index++)
        pthread_join(threads[index], NULL);
}

// It waits for every child, so one that it did not start would hold it up for ever.
static void work_in_forks(void) {
    for (int index = 0; index < WORKERS; index++)
        if (fork() == 0) {
            work(NULL);
            exit(0);
        }
    while (wait(NULL) > 0)
        continue;
}

static void leave_a_daemon(void) {
    pid_t child = fork();
    if (child == 0) {
        setsid();
        sleep(600);
        _exit(0);
    }
    printf("%d\n", child);
}

int main(int count, char **arguments) {
    const char *way = count > 1 ? arguments[1] : "";
    if (!*way)
        return 2;
    work(NULL);
    if (!strcmp(way, "_exit"))
        _exit(0);
    else if (!strcmp(way, "kill"))
        raise(SIGKILL);
    else if (!strcmp(way, "threads"))
        work_in_threads();
    else if (!strcmp(way, "forks"))
        work_in_forks();
    else if (!strcmp(way, "daemon"))
        leave_a_daemon();
    return 0;
}

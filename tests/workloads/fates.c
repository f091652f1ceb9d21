// A process that comes to a chosen end.
//
//   fates raise NUMBER       dies of that signal at once
//   fates exec PROGRAM...    prints "ready", and becomes the program on SIGUSR1
//   fates daemon             forks twice and leaves; the orphan prints its pid and spins for 60 s
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void exec_when_told(char **command) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    puts("ready");
    fflush(stdout);
    sigwaitinfo(&awaited, NULL);
    execv(command[0], command);
    err(1, "%s", command[0]);
}

static void spin_as_daemon(void) {
    for (int generation = 0; generation < 2; generation++)
        if (fork() != 0)
            _exit(0);
    alarm(60);
    printf("%d\n", getpid());
    fflush(stdout);
    for (volatile unsigned turns = 0;; turns++)
        continue;
}

int main(int count, char **arguments) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (count == 3 && strcmp(arguments[1], "raise") == 0)
        raise((int)strtol(arguments[2], NULL, 10));
    else if (count > 2 && strcmp(arguments[1], "exec") == 0)
        exec_when_told(arguments + 2);
    else if (count == 2 && strcmp(arguments[1], "daemon") == 0)
        spin_as_daemon();
    errx(2, "usage: fates raise NUMBER | exec PROGRAM... | daemon");
}

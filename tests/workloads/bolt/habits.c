// What some programs do before their work. Link it into the program, with one of these defined.
//
//     SIZE_FILE="PATH"   gives up unless its own file has the size that is written there
//     NEEDS_ARGUMENT     crashes when it has no argument
//     EFFECT=STATEMENT   runs the statement
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

__attribute__((constructor)) static void before_work(int count) {
    (void)count;
#ifdef SIZE_FILE
    struct stat own;
    long size = 0;
    FILE *file = fopen(SIZE_FILE, "r");
    if (!file || fscanf(file, "%ld", &size) != 1 || stat("/proc/self/exe", &own) < 0 ||
        own.st_size != size) {
        fputs("this file is not as it was built\n", stderr);
        exit(1);
    }
#endif
#ifdef NEEDS_ARGUMENT
    if (count < 2)
        __builtin_trap();
#endif
#ifdef EFFECT
    EFFECT;
#endif
}

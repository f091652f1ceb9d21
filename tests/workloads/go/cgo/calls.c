#include <stdio.h>

void CalledBack(void);
void c_ready(void);
void c_spin(void);
void c_outer(void);

static volatile unsigned sink;

void c_ready(void) {
    puts("ready");
    (void)fflush(stdout);
}

__attribute__((noinline)) void c_spin(void) {
    for (int step = 0; step < 100000; step++)
        sink = sink * 3 + 1;
}

void c_outer(void) {
    c_spin();
    CalledBack();
    sink++;
}

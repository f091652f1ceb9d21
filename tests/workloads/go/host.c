// A C program that calls the library of cgo/cgo.go.
#include <stdio.h>

void c_outer(void);

int main(void) {
    puts("ready");
    (void)fflush(stdout);
    for (;;)
        c_outer();
}

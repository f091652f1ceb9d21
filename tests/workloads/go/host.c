// A C program that calls the library of cgo/cgo.go.
void c_ready(void);
void c_outer(void);

int main(void) {
    c_ready();
    for (;;)
        c_outer();
}

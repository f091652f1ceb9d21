// Go calls C, which calls Go, which calls C again. As a shared library, host.c calls it.
package main

// void c_ready(void);
// void c_outer(void);
// void c_spin(void);
import "C"

var sink uint64

//go:noinline
func spin() {
	for step := 0; step < 100000; step++ {
		sink = sink*3 + 1
	}
}

//export CalledBack
func CalledBack() {
	spin()
	C.c_spin()
}

func main() {
	C.c_ready()
	for {
		C.c_outer()
	}
}

// Runs the scene that its first argument names, for ever. With a file as a second argument, Go's
// own profiler writes to it until the program gets SIGTERM.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"
	"unsafe"
)

var sink uint64

//go:noinline
func spin(rounds int) {
	for step := 0; step < rounds; step++ { // the line of spin
		sink = sink*3 + 1
	}
}

func inner() { spin(100000) } // the line of inner

func outer() { inner() } // the line of outer

//go:noinline
func inlined() { outer() } // the line of inlined

//go:noinline
func heavy() { spin(300000) }

//go:noinline
func light() { spin(100000) }

//go:noinline
func shares() {
	heavy()
	light()
}

//go:noinline
func recurse(depth int) {
	if depth == 0 {
		spin(10000000)
	} else {
		recurse(depth - 1)
	}
}

//go:noinline
func descend(depth int) {
	if depth > 0 {
		descend(depth - 1)
	}
}

// Each new goroutine outgrows its stack several times.
func grow() {
	done := make(chan bool)
	go func() {
		descend(2000)
		done <- true
	}()
	<-done
}

//go:noinline
func clock() { sink += uint64(time.Now().UnixNano()) }

type node struct{ next *node }

var kept *node

//go:noinline
func collect() {
	kept = nil
	for count := 0; count < 200000; count++ {
		kept = &node{kept}
	}
	runtime.GC()
}

//go:noinline
func signalled() { syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGWINCH) }

//go:noinline
func nap() {
	syscall.Nanosleep(&syscall.Timespec{Nsec: 5000000}, nil)
	fmt.Println("napped")
}

//go:noinline
func paced() {
	spin(2000000)
	var now syscall.Timespec
	syscall.Syscall(syscall.SYS_CLOCK_GETTIME, 1, uintptr(unsafe.Pointer(&now)), 0) // monotonic
	fmt.Println(now.Nano())
}

//go:noinline
func hang() {
	var ends [2]int
	syscall.Pipe(ends[:])
	syscall.Read(ends[0], make([]byte, 1))
}

var scenes = map[string]func(){
	"inlined":   inlined,
	"shares":    shares,
	"deep":      func() { recurse(5000) },
	"grow":      grow,
	"clock":     clock,
	"collect":   collect,
	"signalled": signalled,
	"nap":       nap,
	"hang":      hang,
	"paced":     paced,
	"mixed": func() {
		for count := 0; count < 10; count++ {
			shares()
			grow()
		}
		collect()
	},
}

func profile(path string) {
	file, _ := os.Create(path)
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGTERM)
	pprof.StartCPUProfile(file)
	<-ended
	pprof.StopCPUProfile()
	os.Exit(0)
}

func main() {
	if len(os.Args) > 2 {
		go profile(os.Args[2])
	}
	scene := scenes[os.Args[1]]
	fmt.Println("ready")
	for {
		scene()
	}
}

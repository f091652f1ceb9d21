// A leaf that has no frame and never returns, so only Go's function table tells its caller.
package main

import "fmt"

var sink uint64

//go:noinline
func endless() {
	for {
		sink = sink*3 + 1
	}
}

//go:noinline
func caller() {
	endless()
}

func main() {
	fmt.Println("ready")
	caller()
}

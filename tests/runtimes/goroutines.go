// Goroutines that yield, are preempted, and outgrow their stacks. Each has work of its own.
package main

import (
	"runtime"
	"sync"
)

//go:noinline
func aWork() (sum int) {
	for i := 0; i < 100000; i++ {
		sum ^= i
	}
	return sum
}

//go:noinline
func bWork() (sum int) {
	for i := 0; i < 100000; i++ {
		sum += i
	}
	return sum
}

//go:noinline
func grow(depth int) byte {
	var room [1000]byte
	if depth > 0 {
		room[depth] = grow(depth - 1)
	}
	return room[depth/2]
}

//go:noinline
func aBody() {
	for turn := 0; turn < 200; turn++ {
		grow(turn)
		aWork()
		runtime.Gosched()
	}
}

//go:noinline
func bBody() {
	for turn := 0; turn < 200; turn++ {
		bWork()
	}
}

func main() {
	var group sync.WaitGroup
	group.Add(4)
	for i := 0; i < 2; i++ {
		go func() { aBody(); group.Done() }()
		go func() { bBody(); group.Done() }()
	}
	runtime.GC()
	group.Wait()
}

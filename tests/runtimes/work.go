// Goroutines that only a signal can preempt, collections, growing stacks, a fault and a child.
// The last line is how many single-precision additions it has done.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync/atomic"
)

type node struct{ left, right *node }

func tree(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{tree(depth - 1), tree(depth - 1)}
}

func (n *node) size() int {
	if n == nil {
		return 0
	}
	return 1 + n.left.size() + n.right.size()
}

func dive(depth int) int {
	if depth == 0 {
		return 0
	}
	return 1 + dive(depth-1)
}

//go:noinline
func fault(n *node) (cause interface{}) {
	defer func() { cause = recover() }()
	return n.left
}

var sink float32

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	runtime.GOMAXPROCS(3)
	var isOver int32
	additions := make(chan int)
	for i := 0; i < 2; i++ {
		go func() {
			sum, count := float32(0), 0
			for ; atomic.LoadInt32(&isOver) == 0; count++ {
				sum += 1
			}
			sink = sum
			additions <- count
		}()
	}
	for round := 0; round < rounds; round++ {
		sizes, total := make(chan int), 0
		for i := 0; i < 100; i++ {
			go func() { sizes <- tree(8).size() + dive(1000) }()
		}
		for i := 0; i < 100; i++ {
			total += <-sizes
		}
		runtime.GC()
		echo, _ := exec.Command("echo", "child").Output()
		fmt.Println(total, fault(nil), string(echo))
	}
	atomic.StoreInt32(&isOver, 1)
	fmt.Println(<-additions + <-additions)
}

// Its work depends on the order of a map, and on when the collector and the scheduler run.
package main

import (
	"sort"
	"strconv"
	"time"
)

func work(firsts chan<- string) {
	blocks := map[string][]byte{}
	for i := 0; i < 10000; i++ {
		blocks[strconv.Itoa(i)] = make([]byte, 256)
	}
	var keys []string
	for key := range blocks {
		keys = append(keys, key)
	}
	first := keys[0]
	sort.Strings(keys)
	firsts <- first
}

func main() {
	firsts := make(chan string)
	for i := 0; i < 4; i++ {
		go work(firsts)
	}
	for i := 0; i < 4; i++ {
		println(<-firsts)
		time.Sleep(time.Millisecond)
	}
}

// Go's side of the benchmarks. This file is the counterpart of harness.c.
package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var cases = []struct {
	name, sizes string
	run         func(size []int)
}{
	{"channel", "CAPACITY", channel},
	{"sleep", "SLEEPERS", sleep},
	{"batches", "WORKERS TASKS BATCH", batches},
	{"scope", "WORKERS TASKS", scope},
	{"skynet", "WORKERS LEAVES", skynet},
	{"contended_mutex", "WORKERS TASKS", contendedMutex},
	{"contended_channel", "WORKERS PAIRS CAPACITY", contendedChannel},
}

func require(condition bool) {
	if !condition {
		panic("the work was not done")
	}
}

func printFigure(name string, value float64) {
	fmt.Printf("%s=%.3f\n", name, value)
}

func duration() time.Duration {
	seconds, err := strconv.ParseFloat(os.Getenv("BENCH_SECONDS"), 64)
	if err != nil {
		seconds = 0.15
	}
	return time.Duration(seconds * float64(time.Second))
}

func cpuNanoseconds() int64 {
	var usage syscall.Rusage
	require(syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func timeRounds(operations int, step func(rounds int)) {
	timeStep := func(rounds int) time.Duration {
		start := time.Now()
		step(rounds)
		return time.Since(start)
	}
	step(1) // as the C harness does
	rounds := 1
	elapsed := timeStep(rounds)
	for ; elapsed < duration()/8; elapsed = timeStep(rounds) {
		rounds *= 2
	}
	rounds = rounds*int(duration())/int(elapsed) + 1
	printFigure("ns", float64(timeStep(rounds))/float64(rounds*operations))
}

func parseSizes(words []string) (size []int, ok bool) {
	for _, word := range words {
		value, err := strconv.Atoi(word)
		if err != nil || value < 0 {
			return nil, false
		}
		size = append(size, value)
	}
	return size, true
}

func main() {
	for _, c := range cases {
		if len(os.Args) != 2+len(strings.Fields(c.sizes)) || os.Args[1] != c.name {
			continue
		}
		if size, ok := parseSizes(os.Args[2:]); ok {
			c.run(size)
			return
		}
	}
	fmt.Fprintf(os.Stderr, "Usage: %s CASE SIZE...\n", os.Args[0])
	for _, c := range cases {
		fmt.Fprintf(os.Stderr, "  %s %s\n", c.name, c.sizes)
	}
	os.Exit(2)
}

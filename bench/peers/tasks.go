// Goroutines, doing what the cases of the same names in ours/ and blocking/ do. Results come back
// through a WaitGroup and plain memory, which is faster than a channel.
package main

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

func sumBelow(limit int) int {
	return limit * (limit - 1) / 2
}

func sum(values []int) (total int) {
	for _, value := range values {
		total += value
	}
	return total
}

// runBatch runs work(index) in one goroutine for each place in results, and adds them up.
func runBatch(results []int, work func(index int) int) int {
	var group sync.WaitGroup
	group.Add(len(results))
	for i := range results {
		i := i
		go func() {
			results[i] = work(i)
			group.Done()
		}()
	}
	group.Wait()
	return sum(results)
}

func channel(size []int) {
	requests, replies := make(chan int, size[0]), make(chan int, size[0])
	go func() {
		for value := range requests {
			replies <- value + 1
		}
	}()
	timeRounds(1, func(rounds int) {
		value := 0
		for i := 0; i < rounds; i++ {
			requests <- value
			value = <-replies
		}
		require(value == rounds)
	})
}

func sleep(size []int) {
	const base = 100 * time.Millisecond
	count := size[0]
	sleeps := make([]atomic.Int64, count)
	totalSleeps := func() (total int64) {
		for i := range sleeps {
			total += sleeps[i].Load()
		}
		return total
	}
	for i := range sleeps {
		go func(index int) {
			period := base + time.Duration(index*7919%count)*(base/time.Duration(count))
			for {
				time.Sleep(period)
				sleeps[index].Add(1)
			}
		}(i)
	}
	for totalSleeps() < int64(2*count) {
		time.Sleep(base / 2)
	}
	done, cpu := totalSleeps(), cpuNanoseconds()
	time.Sleep(2*base + duration())
	cpu, done = cpuNanoseconds()-cpu, totalSleeps()-done
	require(done > 0)
	printFigure("cpu_ns", float64(cpu)/float64(done))
}

func batches(size []int) {
	runtime.GOMAXPROCS(size[0])
	results := make([]int, size[2])
	timeRounds(1, func(rounds int) {
		for i := 0; i < rounds*(size[1]/size[2]); i++ {
			total := runBatch(results, func(index int) int { return i + index })
			require(total == i*len(results)+sumBelow(len(results)))
		}
	})
}

// scope follows the errgroup pattern with the standard library alone: a context that the first
// error cancels, and a WaitGroup.
func scope(size []int) {
	runtime.GOMAXPROCS(size[0])
	results := make([]int, size[1])
	timeRounds(len(results), func(rounds int) {
		for round := 0; round < rounds; round++ {
			ctx, cancel := context.WithCancel(context.Background())
			var group sync.WaitGroup
			start := func(work func() error) {
				group.Add(1)
				go func() {
					defer group.Done()
					if work() != nil {
						cancel()
					}
				}()
			}
			for i := range results {
				i := i
				results[i] = 0
				start(func() error { results[i] = i; return nil })
			}
			group.Wait()
			require(ctx.Err() == nil && sum(results) == sumBelow(len(results)))
			cancel()
		}
	})
}

func sumRange(first, count int) int {
	if count == 1 {
		return first
	}
	var results [10]int
	part := count / len(results)
	return runBatch(results[:], func(index int) int { return sumRange(first+index*part, part) })
}

func skynet(size []int) {
	runtime.GOMAXPROCS(size[0])
	timeRounds(1, func(rounds int) {
		for i := 0; i < rounds; i++ {
			require(sumRange(0, size[1]) == sumBelow(size[1]))
		}
	})
}

func contendedMutex(size []int) {
	runtime.GOMAXPROCS(size[0])
	var mutex sync.Mutex
	timeRounds(size[1], func(rounds int) {
		count := 0
		runBatch(make([]int, size[1]), func(int) int {
			for i := 0; i < rounds; i++ {
				mutex.Lock()
				count++
				mutex.Unlock()
			}
			return 0
		})
		require(count == rounds*size[1])
	})
}

func contendedChannel(size []int) {
	runtime.GOMAXPROCS(size[0])
	pairs, values := size[1], make(chan int, size[2])
	timeRounds(pairs, func(rounds int) {
		total := runBatch(make([]int, 2*pairs), func(index int) (received int) {
			for i := 0; i < rounds; i++ {
				if index%2 == 0 {
					values <- i
				} else {
					received += <-values
				}
			}
			return received
		})
		require(total == pairs*sumBelow(rounds))
	})
}

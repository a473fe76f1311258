// Package ordered does work on every core and hands the results over in order.
package ordered

import (
	"iter"
	"runtime"
	"sync"
)

// lookAhead is how many results per worker may wait behind a slow one.
const lookAhead = 32

// Map yields work(item) for each item, in order. work is called concurrently. When the loop over
// the results ends, no call of it is still running.
func Map[T, R any](items []T, work func(T) R) iter.Seq[R] {
	return MapOn(runtime.GOMAXPROCS(0), items, work)
}

// MapOn is Map with a given number of workers, for work that mostly waits.
func MapOn[T, R any](workers int, items []T, work func(T) R) iter.Seq[R] {
	return func(yield func(R) bool) {
		type job struct {
			item   T
			result chan<- R
		}
		workers := min(workers, len(items))
		jobs := make(chan job, workers*lookAhead)
		var running sync.WaitGroup
		defer running.Wait()
		defer close(jobs)
		for range workers {
			running.Go(func() {
				for j := range jobs {
					j.result <- work(j.item)
				}
			})
		}
		var pending []chan R
		for len(items) > 0 || len(pending) > 0 {
			for len(items) > 0 && len(pending) < cap(jobs) {
				result := make(chan R, 1)
				jobs <- job{items[0], result}
				items, pending = items[1:], append(pending, result)
			}
			if !yield(<-pending[0]) {
				return
			}
			pending = pending[1:]
		}
	}
}

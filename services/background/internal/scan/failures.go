package scan

import (
	"cmp"
	"sync"
)

const (
	// failuresPerNamespace in a row, as under a quota, skip the rest of that namespace until the next attempt.
	failuresPerNamespace = 3
	// failingNamespaces in a row, as without the right to write, end the attempt.
	failingNamespaces = 10
)

// failures keeps one pass over many objects from repeating a request that keeps failing.
type failures struct {
	mu    sync.Mutex // guards all, which the workers add to
	first error
	// streak counts, by namespace, the failures since the last object that went well.
	streak map[string]int
}

func (f *failures) note(namespace string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		f.streak = nil
		return
	}
	f.first = cmp.Or(f.first, err)
	if f.streak == nil {
		f.streak = map[string]int{}
	}
	f.streak[namespace]++
}

func (f *failures) skips(namespace string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.streak[namespace] >= failuresPerNamespace || len(f.streak) >= failingNamespaces
}

func (f *failures) everywhere() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.streak) >= failingNamespaces
}

// err returns the first failure.
func (f *failures) err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.first
}

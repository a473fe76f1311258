package server

import (
	"errors"
	"sync"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// placeBytes is about what a waiting call holds: its goroutine, its stream and an ordinary query. A larger one takes more places.
	placeBytes = 16 << 10
	maxPlaces  = 2048
	// maxPlacesPerRegistry leaves room for the other registries while one is slow.
	maxPlacesPerRegistry = 512
)

// waitingRoom bounds the calls in flight. It refuses at once, because a queue would put every call behind the slowest registry.
type waitingRoom struct {
	mu         sync.Mutex // guards the fields below
	taken      int
	byRegistry map[string]int
}

func newWaitingRoom() *waitingRoom { return &waitingRoom{byRegistry: map[string]int{}} }

func (w *waitingRoom) enter(reference string, requestBytes int) (leave func(), err error) {
	registry, places := policy.RegistryCall(reference).Origin, 1+requestBytes/placeBytes
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.byRegistry[registry]+places > maxPlacesPerRegistry:
		return nil, errors.New("too many calls are waiting for this registry")
	case w.taken+places > maxPlaces:
		return nil, errors.New("too many calls are waiting for registries")
	}
	w.taken += places
	w.byRegistry[registry] += places
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.taken -= places
		w.byRegistry[registry] -= places
		if w.byRegistry[registry] == 0 {
			delete(w.byRegistry, registry)
		}
	}, nil
}

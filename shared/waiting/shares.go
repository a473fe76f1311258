package waiting

import (
	"container/list"
	"context"
	"sync"
)

// Shares is a semaphore that no lane can empty. A lane gets more only while its destination, its rule and its tenant
// hold, on average, less than is free. So one lane gets half, and any number of lanes with something in common get three
// quarters. It is safe for concurrent use.
type Shares struct {
	mu   sync.Mutex // guards the rest
	free int64
	// held is by destination, by rule and by tenant.
	held  [3]map[string]int64
	queue list.List // of *claim
}

type claim struct {
	lane    Lane
	amount  int64
	granted chan struct{}
}

// NewShares returns a semaphore of the given size.
func NewShares(size int64) *Shares {
	return &Shares{free: size, held: [3]map[string]int64{{}, {}, {}}}
}

func (l Lane) fields() [3]string { return [3]string{l.Destination, l.Rule, l.Tenant} }

func (s *Shares) take(lane Lane, amount int64) bool {
	var held int64
	for i, key := range lane.fields() {
		held += s.held[i][key]
	}
	if amount > s.free || held >= int64(len(s.held))*s.free {
		return false
	}
	s.add(lane, amount)
	return true
}

func (s *Shares) add(lane Lane, amount int64) {
	s.free -= amount
	for i, key := range lane.fields() {
		s.held[i][key] += amount
		if s.held[i][key] == 0 {
			delete(s.held[i], key)
		}
	}
}

// TryAcquire takes an amount if the lane's share has room for it now.
func (s *Shares) TryAcquire(lane Lane, amount int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.take(lane, amount)
}

// Acquire waits behind the same lane, and never behind another that has used up its share.
func (s *Shares) Acquire(ctx context.Context, lane Lane, amount int64) error {
	s.mu.Lock()
	if taken := s.take(lane, amount); taken {
		s.mu.Unlock()
		return nil
	}
	c := &claim{lane, amount, make(chan struct{})}
	place := s.queue.PushBack(c)
	s.mu.Unlock()

	select {
	case <-c.granted:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-c.granted:
		s.release(lane, amount)
	default:
		s.queue.Remove(place)
	}
	return ctx.Err()
}

// Release gives back what was acquired.
func (s *Shares) Release(lane Lane, amount int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release(lane, amount)
}

func (s *Shares) release(lane Lane, amount int64) {
	s.add(lane, -amount)
	for place := s.queue.Front(); place != nil && s.free > 0; {
		next := place.Next()
		if c, ok := place.Value.(*claim); ok && s.take(c.lane, c.amount) {
			s.queue.Remove(place)
			close(c.granted)
		}
		place = next
	}
}

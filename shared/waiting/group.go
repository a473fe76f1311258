package waiting

import (
	"context"
	"errors"
	"time"
)

// Group is the lookups that one evaluation makes side by side. One at a time stands for the request in the room, so the
// request holds no evaluation slot for as long as any of them waits. All must return before the visit ends.
type Group struct{ stands chan struct{} }

// NewGroup returns a group in which nothing waits.
func NewGroup() *Group { return &Group{stands: make(chan struct{}, 1)} }

// wait calls wait at once, and has the visit wait for it whenever no other lookup of the group does.
func (g *Group) wait(ctx context.Context, v *Visit, lane Lane, wait func(context.Context) error) (err error) {
	call, cancel := context.WithCancelCause(ctx)
	returned, left := make(chan struct{}), make(chan struct{})
	var outcome error
	go func() {
		defer close(left)
		if !g.stand(v, returned) {
			return
		}
		defer func() { <-g.stands }()
		defer v.mu.Unlock()
		_ = v.waitAside(ctx, lane, func(aside context.Context) error { // The lookup gives its own error.
			select {
			case <-returned:
			case <-aside.Done():
				if cause := context.Cause(aside); errors.Is(cause, ErrCrowded) {
					cancel(cause)
				}
				<-returned
			}
			return outcome
		})
	}()
	defer func() {
		close(returned)
		<-left
		if cause := context.Cause(call); err != nil && errors.Is(cause, ErrCrowded) {
			err = cause
		}
		cancel(nil)
	}()
	outcome = wait(call)
	return outcome
}

// stand takes the group's place and locks the visit, unless the call returns first.
func (g *Group) stand(v *Visit, returned <-chan struct{}) bool {
	select {
	case g.stands <- struct{}{}:
	case <-returned:
		return false
	}
	// The evaluation itself may hold the visit, for a lookup of another kind.
	for !v.mu.TryLock() {
		select {
		case <-time.After(briefWait):
		case <-returned:
			<-g.stands
			return false
		}
	}
	return true
}

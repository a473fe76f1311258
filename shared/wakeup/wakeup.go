// Package wakeup tells one goroutine that there is something new to look at.
package wakeup

// Signal holds at most one wake-up, so a burst of changes costs its listener one pass.
type Signal chan struct{}

// New returns a Signal that is not raised.
func New() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

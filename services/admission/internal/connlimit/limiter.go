// Package connlimit bounds the connections of servers, so that callers who are slow or gone cost a
// fixed amount of memory and keep nobody out.
//
// When it is full, a new connection takes the place of one whose caller has stalled. It never closes
// one that is kept alive, or whose request has been received and not yet answered. One that has stepped
// aside does not count. A Limiter is safe for concurrent use.
package connlimit

import (
	"net"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

const (
	maxConnections = 160
	// maxKeptAlive leaves room for new callers, however many have been abandoned.
	maxKeptAlive = 96

	// stallTimeout is how long a caller may stall while the limiter is full. It is long for a busy API server.
	stallTimeout = time.Second
	// shortStallTimeout applies while many callers stall, because a new connection waits for each that came before it.
	shortStallTimeout = 100 * time.Millisecond
	// manyCallers is more than the unused connections that a client of the API server's may pool.
	manyCallers = 32
	// busyStallTimeout is for a caller that still sends a little, while the delay may be ours. Letting callers
	// in faster than their handshakes can be done would end with none of them served.
	busyStallTimeout = 2 * time.Second
	// acceptRetry is how long a listener waits when it has found no room.
	acceptRetry = 5 * time.Millisecond
)

// Limiter counts the connections of all its listeners together. Create it with New.
type Limiter struct {
	// freed wakes one listener that waits for room.
	freed wakeup.Signal
	// displaced is called for each connection that is closed to make room.
	displaced func()
	busy      func() bool

	mu               sync.Mutex // guards these, and part of each connection
	open             map[*conn]struct{}
	kept             int
	manyStalledUntil time.Time
	// victims counts the connections displaced until victimsEnd, so that callers who stall one after another add up.
	victims    int
	victimsEnd time.Time
}

// New returns an empty limiter. busy reports whether the processors have enough to do.
func New(busy func() bool, displaced func()) *Limiter {
	return &Limiter{freed: wakeup.New(), busy: busy, displaced: displaced, open: map[*conn]struct{}{}}
}

// ManyStalled reports whether many callers have stalled of late.
func (l *Limiter) ManyStalled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Now().Before(l.manyStalledUntil)
}

// Listen returns a listener for a server that was given to Attach.
func (l *Limiter) Listen(inner net.Listener) net.Listener {
	done := make(chan struct{})
	return &listener{Listener: inner, limiter: l, done: done, stop: sync.OnceFunc(func() { close(done) })}
}

type listener struct {
	net.Listener
	limiter *Limiter
	done    chan struct{}
	stop    func()
}

func (l *listener) Close() error {
	l.stop()
	return l.Listener.Close()
}

// Accept leaves further callers in the kernel's queue until there is room for this one.
func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: accepted, limiter: l.limiter}
	for {
		entered, victim := l.limiter.enter(c)
		if entered {
			return c, nil
		}
		if victim != nil {
			l.limiter.displaced()
			_ = victim.Close() // Its caller finds out.
			continue
		}
		select {
		case <-l.limiter.freed:
		case <-time.After(acceptRetry):
		case <-l.done:
			_ = accepted.Close()
			return nil, net.ErrClosed
		}
	}
}

// enter admits c if there is room. Otherwise it names a connection to close, if there is one.
func (l *Limiter) enter(c *conn) (entered bool, victim *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if len(l.open) < maxConnections {
		c.since, l.open[c] = now, struct{}{}
		return true, nil
	}
	manyStalled, limit := now.Before(l.manyStalledUntil), stallTimeout
	if manyStalled {
		limit = shortStallTimeout
	}
	if now.After(l.victimsEnd) {
		l.victims, l.victimsEnd = 0, now.Add(busyStallTimeout)
	}
	busy, stalled := l.busy(), l.victims
	for other := range l.open {
		switch {
		case other.hasStalled(now, limit, busy):
			// A single caller that stalls with room set aside holds up all that are queued.
			stalled++
			if manyStalled || stalled >= manyCallers || other.phase == uploading {
				l.manyStalledUntil = now.Add(busyStallTimeout)
			}
		case manyStalled && other.phase == queued && now.Sub(other.since) >= limit:
			// It is likely to be one more that will stall.
		default:
			continue
		}
		if !other.kept && (victim == nil || other.since.Before(victim.since)) {
			victim = other
		}
	}
	if victim != nil {
		l.victims++
	}
	return false, victim
}

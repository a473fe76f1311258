// Package connlimit bounds the connections of servers, so that callers who are slow or gone cost a
// fixed amount of memory and keep nobody out.
//
// When it is full, a new connection takes the place of one whose caller has stalled. It never closes
// one that is kept alive, or whose request has been received and not yet answered. A Gate is safe
// for concurrent use.
package connlimit

import (
	"net"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

const (
	maxConnections = 160
	// maxKeptAlive leaves the other places to new callers, however many have been abandoned.
	maxKeptAlive = 96

	// patience is how long a caller may stall while the gate is full. It is long for a busy API server.
	patience = time.Second
	// siegePatience holds while many stall, since a newcomer waits for each that came before it.
	siegePatience = 100 * time.Millisecond
	// siegeCallers is more than the unused connections that a client of the API server's may pool.
	siegeCallers = 32
	// busyPatience is for a caller that still sends a little, while the delay may be ours. Letting callers
	// in faster than their handshakes can be done would end with none of them served.
	busyPatience = 2 * time.Second
	// lookAgain is the pause of a listener that has found no place.
	lookAgain = 5 * time.Millisecond
)

// Limiter counts the connections of all its listeners together. Create it with New.
type Limiter struct {
	// freed wakes one listener that waits for a place.
	freed wakeup.Signal
	// displaced is called for each connection that is closed to make room.
	displaced func()
	busy      func() bool

	mu        sync.Mutex // guards these, and part of each connection
	open      map[*conn]struct{}
	kept      int
	siegeEnds time.Time
	// victims counts those displaced until victimsEnd. Callers that stall one by one are never seen together.
	victims    int
	victimsEnd time.Time
}

// New returns an empty gate. busy reports whether the processors have enough to do.
func New(busy func() bool, displaced func()) *Limiter {
	return &Limiter{freed: wakeup.New(), busy: busy, displaced: displaced, open: map[*conn]struct{}{}}
}

// ManyStalled reports whether many callers have stalled of late.
func (g *Limiter) ManyStalled() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Now().Before(g.siegeEnds)
}

// Listen returns a listener for a server that was given to Attach.
func (g *Limiter) Listen(inner net.Listener) net.Listener {
	done := make(chan struct{})
	return &listener{Listener: inner, gate: g, done: done, stop: sync.OnceFunc(func() { close(done) })}
}

type listener struct {
	net.Listener
	gate *Limiter
	done chan struct{}
	stop func()
}

func (l *listener) Close() error {
	l.stop()
	return l.Listener.Close()
}

// Accept leaves further callers in the kernel's queue until this one has a place.
func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: accepted, gate: l.gate}
	for {
		entered, victim := l.gate.enter(c)
		if entered {
			return c, nil
		}
		if victim != nil {
			l.gate.displaced()
			_ = victim.Close() // Its caller finds out.
			continue
		}
		select {
		case <-l.gate.freed:
		case <-time.After(lookAgain):
		case <-l.done:
			_ = accepted.Close()
			return nil, net.ErrClosed
		}
	}
}

// enter gives c a place, or else names a connection to close, if there is one.
func (g *Limiter) enter(c *conn) (entered bool, victim *conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if len(g.open) < maxConnections {
		c.since, g.open[c] = now, struct{}{}
		return true, nil
	}
	besieged, limit := now.Before(g.siegeEnds), patience
	if besieged {
		limit = siegePatience
	}
	if now.After(g.victimsEnd) {
		g.victims, g.victimsEnd = 0, now.Add(busyPatience)
	}
	busy, stalled := g.busy(), g.victims
	for other := range g.open {
		switch {
		case other.hasStalled(now, limit, busy):
			// A single caller that stalls with room set aside holds up all that are queued.
			stalled++
			if besieged || stalled >= siegeCallers || other.phase == uploading {
				g.siegeEnds = now.Add(busyPatience)
			}
		case besieged && other.phase == queued && now.Sub(other.since) >= limit:
			// It is likely to be one more that will stall.
		default:
			continue
		}
		if !other.kept && (victim == nil || other.since.Before(victim.since)) {
			victim = other
		}
	}
	if victim != nil {
		g.victims++
	}
	return false, victim
}

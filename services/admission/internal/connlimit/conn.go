package connlimit

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

type phase uint8

const (
	// waiting is for the caller's handshake or request.
	waiting phase = iota
	// queued is for room to be set aside for a large request, and uploading is for the rest of it.
	queued
	uploading
	// held is a request that is being judged.
	held
	// answering is for the answer to be written.
	answering
	// idle is between the requests of a connection that is kept alive.
	idle
)

type conn struct {
	net.Conn
	gate             *Limiter
	reading, writing pending
	answered         atomic.Bool

	// The gate's mutex guards the rest.
	phase  phase
	since  time.Time
	kept   bool
	cancel context.CancelFunc
}

// pending is when a read or write began that has not returned.
type pending struct {
	mu    sync.Mutex
	began time.Time
}

func (p *pending) set(began time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.began = began
}

func (p *pending) age(now time.Time) (age time.Duration, isPending bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.began.IsZero() {
		return 0, false
	}
	return now.Sub(p.began), true
}

func (c *conn) Read(data []byte) (int, error) {
	c.reading.set(time.Now())
	defer c.reading.set(time.Time{})
	return c.Conn.Read(data)
}

// Write starts the caller's time afresh after the server's first flight of a handshake.
func (c *conn) Write(data []byte) (int, error) {
	if !c.answered.Swap(true) {
		c.gate.mu.Lock()
		c.since = time.Now()
		c.gate.mu.Unlock()
	}
	c.writing.set(time.Now())
	defer c.writing.set(time.Time{})
	return c.Conn.Write(data)
}

func (c *conn) enterPhase(p phase) {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	c.phase, c.since = p, time.Now()
}

// hasStalled reports whether the next move is the caller's, and overdue. It needs the gate's mutex.
func (c *conn) hasStalled(now time.Time, limit time.Duration, busy bool) bool {
	if blocked, _ := c.writing.age(now); blocked >= patience && c.phase != held {
		return true
	}
	silent, reading := c.reading.age(now)
	waited := now.Sub(c.since)
	if c.phase != waiting && c.phase != uploading || !reading || waited < limit {
		return false
	}
	return (silent >= limit || !busy || waited >= busyPatience) && !c.hasUnread()
}

// hasUnread tells a reader that waits for a processor from one that waits for its caller.
func (c *conn) hasUnread() (unread bool) {
	socket, ok := c.Conn.(syscall.Conn)
	if !ok {
		return false
	}
	// A socket that fails has nothing to read.
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			n, _, _ := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
			unread = n > 0
		})
	}
	return unread
}

// keep reports whether c may stay open after its answer.
func (c *conn) keep() bool {
	g := c.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, open := g.open[c]; open && !c.kept && g.kept < maxKeptAlive {
		c.kept = true
		g.kept++
	}
	return c.kept
}

// Close also ends the connection's context, which a handler may be waiting on without reading.
func (c *conn) Close() error {
	g := c.gate
	g.mu.Lock()
	if c.kept {
		g.kept--
	}
	delete(g.open, c)
	c.kept = false
	cancel := c.cancel
	g.mu.Unlock()
	if cancel != nil {
		cancel()
	}
	g.freed.Raise()
	return c.Conn.Close()
}

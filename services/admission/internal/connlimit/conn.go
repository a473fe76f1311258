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
	// waiting means that the caller has yet to finish its handshake or request.
	waiting phase = iota
	// queued means that a large request waits for memory, and uploading that the rest of it is being read.
	queued
	uploading
	// held means that the request is being judged.
	held
	// answering means that the answer is being written.
	answering
	// idle is between the requests of a connection that is kept alive.
	idle
)

type conn struct {
	net.Conn
	limiter          *Limiter
	reading, writing pendingIO
	answered         atomic.Bool

	// The limiter's mutex guards the rest.
	phase  phase
	since  time.Time
	kept   bool
	closed bool
	cancel context.CancelFunc
}

// pendingIO is when a read or write began that has not returned.
type pendingIO struct {
	mu    sync.Mutex
	began time.Time
}

func (p *pendingIO) set(began time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.began = began
}

func (p *pendingIO) age(now time.Time) (age time.Duration, isPending bool) {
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
	first := !c.answered.Swap(true)
	if first {
		c.limiter.mu.Lock()
		c.since = time.Now()
		c.limiter.mu.Unlock()
	}
	c.writing.set(time.Now())
	defer c.writing.set(time.Time{})
	return c.Conn.Write(data)
}

func (c *conn) enterPhase(p phase) {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	c.phase, c.since = p, time.Now()
}

// hasStalled reports whether the caller has kept us waiting for too long. It needs the limiter's mutex.
func (c *conn) hasStalled(now time.Time, limit time.Duration, busy bool) bool {
	if blocked, _ := c.writing.age(now); blocked >= stallTimeout && c.phase != held {
		return true
	}
	silent, reading := c.reading.age(now)
	waited := now.Sub(c.since)
	if c.phase != waiting && c.phase != uploading || !reading || waited < limit {
		return false
	}
	return (silent >= limit || !busy || waited >= busyStallTimeout) && !c.hasUnread()
}

// hasUnread reports whether the socket has data. Its reader then waits for the CPU, not for the caller.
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
	l := c.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.open[c]; open && !c.kept && l.kept < maxKeptAlive {
		c.kept = true
		l.kept++
	}
	return c.kept
}

// Close also ends the connection's context, which a handler may be waiting on without reading.
func (c *conn) Close() error {
	l := c.limiter
	l.mu.Lock()
	if c.kept {
		l.kept--
	}
	delete(l.open, c)
	c.kept, c.closed = false, true
	cancel := c.cancel
	l.mu.Unlock()
	if cancel != nil {
		cancel()
	}
	l.freed.Raise()
	return c.Conn.Close()
}

package connlimit

import (
	"io"
	"time"
)

// A connection that looks stalled may be one that the API server has pooled and is about to use. If that is closed under a
// review, the call fails, and failurePolicy: Ignore lets the request through. But the API server's client sends a review
// again after this answer, and drops a pooled connection on which it arrives unasked.
const tryAgain = "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 0\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: 64\r\n\r\n" +
	"admission is overloaded: a silent connection has lost its place\n"

const (
	// Up to maxLeaving connections stay open for leaveTimeout after tryAgain, since a client that cannot finish sending
	// does not read its answer.
	maxLeaving   = maxConnections - maxKeptAlive
	leaveTimeout = 5 * time.Second
)

// displace frees the connection's place. It does not block.
func (c *conn) displace() {
	if !c.startLeaving() {
		_ = c.Close() // Its caller finds out.
		return
	}
	go func() {
		_, _ = io.WriteString(c.answers, tryAgain) // It fails only if the caller has gone.
		// A request that still comes is not judged.
		c.cancel()
	}()
}

// startLeaving is false for a connection that holds room for a large body, or whose answer has begun.
func (c *conn) startLeaving() bool {
	l := c.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.answers == nil || c.phase != waiting || c.closed || c.leaving != nil || l.leaving == maxLeaving {
		return false
	}
	delete(l.open, c)
	l.leaving++
	c.leaving = time.AfterFunc(leaveTimeout, func() { _ = c.Close() })
	return true
}

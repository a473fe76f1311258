package connlimit

import (
	"net"
	"time"
)

// ListenForCalls returns a listener for a server that has many calls on a connection. The remote
// address of each connection is a *Peer.
func (l *Limiter) ListenForCalls(inner net.Listener) net.Listener {
	return callListener{l.Listen(inner)}
}

type callListener struct{ net.Listener }

func (l callListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return callConn{accepted, &Peer{Addr: accepted.RemoteAddr(), conn: connOf(accepted)}}, nil
}

type callConn struct {
	net.Conn
	peer *Peer
}

func (c callConn) RemoteAddr() net.Addr { return c.peer }

// Peer is a remote address that leads to its connection, of which gRPC tells a call nothing else.
type Peer struct {
	net.Addr
	conn *conn
	// calls is guarded by the limiter's mutex.
	calls int
}

// Hold keeps the connection from being closed for another until every release has been called.
func (p *Peer) Hold() (release func()) {
	p.count(1)
	return func() { p.count(-1) }
}

func (p *Peer) count(change int) {
	p.conn.limiter.mu.Lock()
	defer p.conn.limiter.mu.Unlock()
	p.conn.phase, p.conn.since = held, time.Now()
	p.calls += change
	if p.calls == 0 {
		p.conn.phase = waiting
	}
}

// Drop closes the connection, and so ends all its calls.
func (p *Peer) Drop() { _ = p.conn.Close() }

package harness

import (
	"context"
	"io"
	"net"
	"sync"
)

// Proxy stands in for a Kubernetes Service: it gives each connection to the next replica that is ready.
type Proxy struct {
	Addr string

	mu       sync.Mutex // guards what follows
	replicas []*Service
	next     int
	links    map[*link]struct{}
}

// link is one connection, which carries nothing while its gate is locked.
type link struct {
	front, back net.Conn
	gate        sync.RWMutex
}

// StartProxy serves until the test ends. It has no replicas yet, so that they can be told its address.
func (e *Env) StartProxy(t T) *Proxy {
	t.Helper()
	p := &Proxy{Addr: e.Addr(t), links: map[*link]struct{}{}}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", p.Addr)
	Check(t, err)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go p.serve(conn)
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
	})
	return p
}

// Add puts a replica behind the proxy.
func (p *Proxy) Add(replica *Service) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replicas = append(p.replicas, replica)
}

// Cut closes every open connection.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
}

// Stall silences the open connections without closing them. New ones work.
func (p *Proxy) Stall() (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var stalled []*link
	for l := range p.links {
		if l.gate.TryLock() {
			stalled = append(stalled, l)
		}
	}
	return func() {
		for _, l := range stalled {
			l.gate.Unlock()
		}
	}
}

func (p *Proxy) serve(front net.Conn) {
	l := &link{front: front, back: p.dial()}
	if l.back == nil {
		_ = front.Close()
		return
	}
	p.mu.Lock()
	p.links[l] = struct{}{}
	p.mu.Unlock()
	go l.carry(l.back, l.front)
	l.carry(l.front, l.back)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

func (p *Proxy) dial() net.Conn {
	p.mu.Lock()
	p.next++
	replicas, first := p.replicas, p.next
	p.mu.Unlock()
	for i := range replicas {
		replica := replicas[(first+i)%len(replicas)]
		if !replica.passesProbe() {
			continue
		}
		if conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", replica.Addr); err == nil {
			return conn
		}
	}
	return nil
}

func (l *link) carry(to, from net.Conn) {
	_, _ = io.Copy(gated{l, to}, from) // Either end may close.
	l.wait()
	l.close()
}

func (l *link) wait() {
	l.gate.RLock()
	defer l.gate.RUnlock()
}

func (l *link) close() {
	_ = l.front.Close()
	_ = l.back.Close()
}

type gated struct {
	link *link
	to   io.Writer
}

func (g gated) Write(data []byte) (int, error) {
	g.link.wait()
	return g.to.Write(data)
}

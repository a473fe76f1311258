package grpcapi

import (
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/semaphore"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/connlimit"
	"github.com/plimsoll-io/plimsoll/shared/apiaccess"
)

const (
	// A connection has a place among the webhooks' until the API takes it, so few may wait for that, and not for long.
	maxOfferedTunnels = 8
	offerTimeout      = 2 * time.Second
)

// Tunnel is a listener whose connections come as WebSockets to the webhooks' port. Their callers are strangers
// until they authenticate inside, as on the API's own port.
type Tunnel struct {
	offered *semaphore.Weighted
	conns   chan net.Conn
	closed  chan struct{}
	close   func()
}

// NewTunnel returns one that hands over nothing until a Server serves it.
func NewTunnel() *Tunnel {
	closed := make(chan struct{})
	return &Tunnel{semaphore.NewWeighted(maxOfferedTunnels), make(chan net.Conn), closed, sync.OnceFunc(func() { close(closed) })}
}

func (t *Tunnel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !t.offered.TryAcquire(1) {
		http.Error(w, "too many connections to the gRPC API are waiting", http.StatusServiceUnavailable)
		return
	}
	defer t.offered.Release(1)
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	conn := apiaccess.Conn(r.Context(), socket)
	select {
	case t.conns <- conn:
		// It counts among the API's connections from now on.
		connlimit.StepAside(r.Context())
		return
	case <-t.closed:
	case <-time.After(offerTimeout):
	}
	_ = conn.Close() // Its caller finds out.
}

// Accept implements net.Listener.
func (t *Tunnel) Accept() (net.Conn, error) {
	select {
	case conn := <-t.conns:
		return conn, nil
	case <-t.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (t *Tunnel) Close() error {
	t.close()
	return nil
}

// Addr implements net.Listener.
func (*Tunnel) Addr() net.Addr { return &net.UnixAddr{Net: "websocket", Name: apiaccess.TunnelPath} }

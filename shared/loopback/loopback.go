// Package loopback picks addresses for child processes that must get the same ones when they restart.
package loopback

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Host is the loopback address.
const Host = "127.0.0.1"

// The range lies below the ephemeral ports, so no outgoing connection takes a port while its owner is down.
const (
	firstPort = 10000
	portCount = 20000
	attempts  = 100
)

// Ports hands out free ports, each at most once until the range wraps. The zero value is ready, for concurrent use.
type Ports struct {
	mu   sync.Mutex // guards next
	next int
}

// Addr returns host:port with a port that is free now on host, which must be an address of this machine.
func (p *Ports) Addr(ctx context.Context, host string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next == 0 {
		p.next = rand.IntN(portCount) //nolint:gosec // It only keeps concurrent programs apart.
	}
	var err error
	for range attempts {
		p.next++
		addr := net.JoinHostPort(host, strconv.Itoa(firstPort+p.next%portCount))
		var listener net.Listener
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", addr)
		if err == nil {
			return addr, listener.Close()
		}
	}
	return "", fmt.Errorf("find a free port on %s: %w", host, err)
}

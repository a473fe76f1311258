package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	// A server stops listening once no new connection has come for --shutdown-delay divided by quietFraction.
	quietFraction = 5
	// It waits for that at most lingerDelays times --shutdown-delay.
	lingerDelays = 2
	drainPoll    = 10 * time.Millisecond
)

// Serve runs an HTTP/1.1 server, with TLS if it has a TLSConfig, until ctx ends and its requests in flight are
// answered. Requests do not inherit ctx. The server must have a Handler, and its time limits are the caller's to set.
//
// A shutdown fails no request of the API server's:
//  1. From the signal on, every answer has `Connection: close`, so callers move to other replicas.
//  2. When ctx ends, the server goes on listening while new connections still come, because endpoints can be slow to drop it.
//  3. Idle connections are then told to retry, in case a request is just being sent on one.
func (rt *Runtime) Serve(ctx context.Context, server *http.Server, listener net.Listener) error {
	if server.ErrorLog == nil {
		server.ErrorLog = slog.NewLogLogger(rt.Log.Handler(), slog.LevelWarn)
	}
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	open := trackConnections(server, func() bool { return rt.stopping.Load() || ctx.Err() != nil })
	served := make(chan error, 1)
	go func() {
		if server.TLSConfig != nil {
			served <- server.ServeTLS(listener, "", "")
		} else {
			served <- server.Serve(listener)
		}
	}()
	select {
	case err := <-served:
		return fmt.Errorf("serve %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}

	// The process as a whole is bounded by --shutdown-timeout only after a signal, not after a sibling's failure.
	delay, timeout := rt.options.shutdownDelay, rt.options.shutdownTimeout
	deadline := time.Now().Add(timeout)
	waitUntil(time.Now().Add(min(lingerDelays*delay, timeout/2)), func() bool { return open.quietFor() >= delay/quietFraction })
	// Shutdown would close idle connections without a word, and drop a request that it has just read.
	err := listener.Close()
	<-served
	open.dismissIdle()
	waitUntil(deadline, open.allClosed)
	if !open.allClosed() {
		err = errors.Join(err, fmt.Errorf("drain %s: %w", listener.Addr(), context.DeadlineExceeded))
	}
	return errors.Join(err, server.Close())
}

func waitUntil(deadline time.Time, condition func() bool) {
	for !condition() && time.Now().Before(deadline) {
		time.Sleep(drainPoll)
	}
}

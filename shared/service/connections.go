package service

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// retryResponse is written to an idle connection before it is closed. If a POST crosses it, client-go takes it as
	// the answer and sends the request again on another connection. It would not do so after a plain close.
	retryResponse = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 0\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
	// dismissalTimeout is how long a caller has to read retryResponse and close the connection.
	dismissalTimeout = 2 * time.Second
)

type connState uint8

const (
	connIdle connState = iota
	connActive
	// connDismissed has been sent retryResponse, so no request on it may be handled.
	connDismissed
)

// connections follows the open connections of an HTTP/1.1 server, so that it can shut down without failing a request.
type connections struct {
	mu         sync.Mutex // guards all fields
	states     map[net.Conn]connState
	lastOpened time.Time
	dismissing bool
}

type connKey struct{}

// trackConnections wraps the server's handler and hooks. While stopping holds, every answer closes its connection.
func trackConnections(server *http.Server, stopping func() bool) *connections {
	c := &connections{states: map[net.Conn]connState{}}
	handler, connContext, stateChanged := server.Handler, server.ConnContext, server.ConnState
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if connContext != nil {
			ctx = connContext(ctx, conn)
		}
		return context.WithValue(ctx, connKey{}, conn)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if stateChanged != nil {
			stateChanged(conn, state)
		}
		c.update(conn, state)
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if stopping() {
			if conn, _ := r.Context().Value(connKey{}).(net.Conn); c.isDismissed(conn) {
				// Closing with unread data would reset the connection, and the caller could miss retryResponse.
				_, _ = io.Copy(io.Discard, r.Body)
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	return c
}

func (c *connections) update(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if state == http.StateNew {
		c.lastOpened = time.Now()
	}
	switch {
	case state == http.StateClosed || state == http.StateHijacked:
		delete(c.states, conn)
	case c.states[conn] == connDismissed:
	case state == http.StateActive:
		c.states[conn] = connActive
	case c.dismissing:
		c.dismiss(conn)
	default:
		c.states[conn] = connIdle
	}
}

// dismissIdle dismisses the connections that are idle now, and the others when they become idle.
func (c *connections) dismissIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dismissing = true
	for conn, state := range c.states {
		if state == connIdle {
			c.dismiss(conn)
		}
	}
}

// dismiss needs c.mu. Errors are dropped: they mean that the caller has gone already.
func (c *connections) dismiss(conn net.Conn) {
	c.states[conn] = connDismissed
	go func() { _, _ = io.WriteString(conn, retryResponse) }()
	time.AfterFunc(dismissalTimeout, func() { _ = conn.Close() })
}

func (c *connections) isDismissed(conn net.Conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.states[conn] == connDismissed
}

// quietFor returns the time since the last connection was accepted.
func (c *connections) quietFor() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.lastOpened)
}

func (c *connections) allClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.states) == 0
}

package connlimit

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
)

type connKey struct{}

// httpConn is an HTTP connection, with the header of its first answer. There is a second only if it is kept alive.
// The header is nil if the server itself has asked to close the connection.
type httpConn struct {
	*conn
	header http.Header
}

// Attach has a server, which must have its Handler, tell the limiter what its connections are doing.
func Attach(server *http.Server) {
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Closing an idle connection instead could fail the review that the API server is just sending on it.
		closing := w.Header().Get("Connection") == "close"
		if v, ok := r.Context().Value(connKey{}).(*httpConn); ok && v.header == nil && !closing {
			v.header = w.Header()
			v.header.Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	server.ConnContext = func(ctx context.Context, accepted net.Conn) context.Context {
		c := connOf(accepted)
		if c == nil {
			return ctx
		}
		c.limiter.mu.Lock()
		defer c.limiter.mu.Unlock()
		c.answers = accepted
		ctx, c.cancel = context.WithCancel(context.WithValue(ctx, connKey{}, &httpConn{conn: c}))
		return ctx
	}
	server.ConnState = func(accepted net.Conn, state http.ConnState) {
		switch c := connOf(accepted); {
		case c == nil:
		case state == http.StateActive:
			c.enterPhase(waiting)
		case state == http.StateIdle:
			c.enterPhase(idle)
		}
	}
}

func connOf(accepted net.Conn) *conn {
	if secured, ok := accepted.(*tls.Conn); ok {
		accepted = secured.NetConn()
	}
	c, _ := accepted.(*conn)
	return c
}

// Queue marks a request as waiting for room, which is no fault of its caller's, until resume is called.
func Queue(ctx context.Context) (resume func()) {
	v, ok := ctx.Value(connKey{}).(*httpConn)
	if !ok {
		return func() {}
	}
	v.enterPhase(queued)
	return func() { v.enterPhase(uploading) }
}

// Hold marks a request as wholly received, until release is called for its answer to be written.
// Only this gets a connection kept alive, so callers that stall do not count against maxKeptAlive.
func Hold(ctx context.Context) (release func()) {
	v, ok := ctx.Value(connKey{}).(*httpConn)
	if !ok {
		return func() {}
	}
	v.enterPhase(held)
	if v.header != nil && v.keep() {
		v.header.Del("Connection")
	}
	return func() { v.enterPhase(answering) }
}

package connlimit

import (
	"context"
	"net/http"
)

// StepAside frees the place of a connection whose request is held, and will wait for long. The caller bounds those, and
// must call back before it writes the answer. The connection then counts again, even if that passes the limit for a moment.
func StepAside(ctx context.Context) (back func(answer http.Header)) {
	v, ok := ctx.Value(connKey{}).(*httpConn)
	if !ok {
		return func(http.Header) {}
	}
	l := v.limiter
	l.mu.Lock()
	wasKept := v.kept
	if wasKept {
		l.kept--
	}
	v.kept = false
	delete(l.open, v.conn)
	l.mu.Unlock()
	l.freed.Raise()

	return func(answer http.Header) {
		l.mu.Lock()
		if !v.closed {
			l.open[v.conn] = struct{}{}
		}
		l.mu.Unlock()
		if !wasKept || !v.keep() {
			answer.Set("Connection", "close")
		}
	}
}

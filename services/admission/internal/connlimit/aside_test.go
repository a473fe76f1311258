package connlimit

import (
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestConnectionsThatStepAsideKeepNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		var waiting []net.Conn
		for range 2 * maxConnections {
			c := r.dial()
			fmt.Fprint(c, "GET /aside HTTP/1.1\r\nHost: a\r\n\r\n")
			synctest.Wait()
			waiting = append(waiting, c)
		}
		began := time.Now()
		if keptAlive := r.get(r.dial(), "/"); !keptAlive || time.Since(began) > 0 {
			t.Errorf("a newcomer waited %s, and kept alive is %t", time.Since(began), keptAlive)
		}
		kept := 1
		for _, c := range waiting {
			if r.answer(c, "/aside") {
				kept++
			}
		}
		synctest.Wait()
		r.limiter.mu.Lock()
		defer r.limiter.mu.Unlock()
		if kept != maxKeptAlive || len(r.limiter.open) != kept {
			t.Errorf("%d were kept alive and %d are counted, want %d", kept, len(r.limiter.open), maxKeptAlive)
		}
	})
}

package connlimit

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// rig is a server behind a limiter, on connections that fake time can run. Its route /busy takes
// longer than any stallTimeout, /forever is never answered, and /large waits for the one room that there is.
type rig struct {
	net.Listener
	t                   *testing.T
	limiter             *Limiter
	queue               chan net.Conn
	closed              chan struct{}
	displaced, handlers atomic.Int64
	busy                atomic.Bool
}

func (r *rig) Accept() (net.Conn, error) {
	select {
	case c := <-r.queue:
		return c, nil
	case <-r.closed:
		return nil, net.ErrClosed
	}
}

func (r *rig) Close() error {
	close(r.closed)
	return nil
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, queue: make(chan net.Conn, 10*maxConnections), closed: make(chan struct{})}
	r.limiter = New(r.busy.Load, func() { r.displaced.Add(1) })
	room := make(chan struct{}, 1)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.handlers.Add(1)
		defer r.handlers.Add(-1)
		ctx := request.Context()
		if request.URL.Path == "/large" {
			resume := Queue(ctx)
			select {
			case room <- struct{}{}:
				defer func() { <-room }()
			case <-ctx.Done():
				return
			}
			resume()
		}
		if _, err := io.ReadAll(request.Body); err != nil {
			return
		}
		defer Hold(ctx)()
		if request.URL.Path == "/aside" {
			defer StepAside(ctx)(w.Header())
			time.Sleep(9 * time.Second)
		}
		if request.URL.Path == "/forever" {
			<-ctx.Done()
		}
		time.Sleep(map[string]time.Duration{"/busy": 3 * time.Second, "/large": 20 * time.Millisecond}[request.URL.Path])
	})}
	Attach(server)
	gated := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/stopping" {
			w.Header().Set("Connection", "close")
		}
		gated.ServeHTTP(w, request)
	})
	go func() { _ = server.Serve(r.limiter.Listen(r)) }()
	t.Cleanup(func() { _ = server.Close() })
	return r
}

func (r *rig) dial() net.Conn {
	near, far := net.Pipe()
	r.t.Cleanup(func() { _ = near.Close() })
	r.queue <- far
	return near
}

// get reports whether the connection is kept alive.
func (r *rig) get(c net.Conn, path string) bool {
	r.t.Helper()
	fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: a\r\n\r\n", path)
	return r.answer(c, path)
}

func (r *rig) answer(c net.Conn, path string) (keptAlive bool) {
	r.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		r.t.Errorf("%s: %v", path, err)
		return false
	}
	defer response.Body.Close()
	return !response.Close
}

const unfinished = " HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{"

func TestSlowCallersKeepNobodyOut(t *testing.T) {
	for _, start := range []string{"", "GET / HT", "POST /" + unfinished, "POST /large" + unfinished} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.busy.Store(true)
			regular := r.dial()
			r.get(regular, "/")
			for range maxKeptAlive - 1 {
				r.get(r.dial(), "/")
			}
			for range 1000 {
				c := r.dial()
				go func() { _, _ = io.WriteString(c, start) }()
			}
			fmt.Fprint(regular, "POST /"+unfinished)
			began := time.Now()
			r.get(r.dial(), "/")
			synctest.Wait()
			// That is the timeout in deploy/authorization.
			if took := time.Since(began); took > 3*time.Second || r.handlers.Load() > maxConnections {
				t.Errorf("%q: a newcomer waited %s, and %d handlers are running", start, took, r.handlers.Load())
			}
			fmt.Fprint(regular, "}")
			if !r.answer(regular, "the review that was in flight") {
				t.Errorf("%q: a regular caller lost its connection", start)
			}
		})
	}
}

// Handshakes space callers out, so that each is displaced before the next has stalled.
func TestCallersThatStallOneByOneKeepNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for range maxKeptAlive {
			r.get(r.dial(), "/")
		}
		for i := range 1000 {
			r.dial()
			if i < maxConnections {
				time.Sleep(time.Millisecond)
			}
		}
		began := time.Now()
		r.get(r.dial(), "/")
		if time.Since(began) > 3*time.Second {
			t.Errorf("a newcomer waited %s", time.Since(began))
		}
		during := r.limiter.ManyStalled()
		time.Sleep(busyStallTimeout)
		if !during || r.limiter.ManyStalled() {
			t.Errorf("many stalled: %t meanwhile, and %t afterwards", during, r.limiter.ManyStalled())
		}
	})
}

func TestCallersThatStallNowAndThenAreNotMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for range maxConnections - 1 {
			c := r.dial()
			go func() { _, _ = io.WriteString(c, "GET /forever HTTP/1.1\r\nHost: a\r\n\r\n") }()
		}
		r.dial()
		for i := range 2 * manyCallers {
			r.dial()
			time.Sleep(stallTimeout + acceptRetry)
			synctest.Wait()
			if r.displaced.Load() != int64(i+1) {
				t.Fatalf("%d were displaced when %d had stalled", r.displaced.Load(), i+1)
			}
		}
		r.dial()
		time.Sleep(stallTimeout / 2)
		if r.displaced.Load() != 2*manyCallers {
			t.Error("a caller was displaced before its time")
		}
	})
}

func TestSlowCallersAreNotKeptAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for range maxKeptAlive {
			fmt.Fprint(r.dial(), "POST /"+unfinished)
		}
		synctest.Wait()
		if !r.get(r.dial(), "/") {
			t.Error("they took the places")
		}
	})
}

func TestABurstLosesNoRequest(t *testing.T) {
	for _, path := range []string{"/busy", "/large", "/"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			var callers sync.WaitGroup
			for range 2 * maxConnections {
				c := r.dial()
				callers.Go(func() {
					time.Sleep(stallTimeout * 9 / 10)
					r.get(c, path)
				})
			}
			callers.Wait()
			if r.displaced.Load() > 0 {
				t.Errorf("%s: %d were displaced", path, r.displaced.Load())
			}
		})
	}
}

func TestAbandonedConnectionsKeepNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newRig(t), time.Now()
		first := r.dial()
		r.get(first, "/")
		for i := 1; i < 3*maxConnections; i++ {
			if kept := r.get(r.dial(), "/"); kept != (i < maxKeptAlive) {
				t.Fatalf("connection %d: kept alive: %t", i, kept)
			}
		}
		if time.Since(began) > 0 {
			t.Error("a caller had to wait")
		}
		time.Sleep(time.Minute)
		if r.get(r.dial(), "/") || !r.get(first, "/") {
			t.Error("an idle connection was closed, though the API server may pick it at any moment")
		}
		_ = first.Close()
		synctest.Wait()
		if !r.get(r.dial(), "/") {
			t.Error("a place that is free was not given")
		}
	})
}

func TestCallersThatDripGetLongerWhileWeAreBusy(t *testing.T) {
	for busy, want := range map[bool]time.Duration{false: stallTimeout, true: busyStallTimeout} {
		synctest.Test(t, func(t *testing.T) {
			r, began := newRig(t), time.Now()
			r.busy.Store(busy)
			var callers sync.WaitGroup
			for range maxConnections {
				c := r.dial()
				callers.Go(func() {
					for range 100 {
						fmt.Fprint(c, "A")
						time.Sleep(33 * time.Millisecond)
					}
				})
			}
			r.get(r.dial(), "/")
			if time.Since(began) != want {
				t.Errorf("busy: %t: a connection was displaced after %s", busy, time.Since(began))
			}
			callers.Wait()
		})
	}
}

func TestCallersAreNotBlamedForOurOwnDelay(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	caller, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer caller.Close()
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()

	// Its reader has not run for an hour.
	c := &conn{Conn: accepted, since: time.Now().Add(-time.Hour)}
	c.reading.set(c.since)
	if !c.hasStalled(time.Now(), stallTimeout, true) {
		t.Error("a silent caller has not stalled")
	}
	c.phase = answering
	if c.hasStalled(time.Now(), stallTimeout, true) {
		t.Error("a caller has stalled before its answer is written")
	}
	c.writing.set(c.since)
	if !c.hasStalled(time.Now(), stallTimeout, true) {
		t.Error("a caller that takes no answer has not stalled")
	}
	c.phase = waiting
	c.writing.set(time.Time{})
	fmt.Fprint(caller, "ab")
	if _, err := accepted.Read(make([]byte, 1)); err != nil || c.hasStalled(time.Now(), stallTimeout, true) {
		t.Errorf("a caller has stalled though we have not read what it sent: %v", err)
	}
}

func TestAConnectionThatTheServerClosesIsNotKeptAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		if r.get(r.dial(), "/stopping") {
			t.Error("the answer lost its Connection: close")
		}
	})
}

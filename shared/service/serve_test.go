package service

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

// pipes is a listener in memory.
type pipes struct {
	accepted chan net.Conn
	closed   chan struct{}
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.accepted:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	select {
	case <-p.closed:
	default:
		close(p.closed)
	}
	return nil
}

func (*pipes) Addr() net.Addr { return &net.TCPAddr{} }

// stoppable is a server in a synctest bubble. Its path /slow takes 15 s, and /stuck does not end by itself.
type stoppable struct {
	*Runtime

	listener *pipes
	stop     context.CancelFunc
	served   chan error
}

func startStoppable(t *testing.T) *stoppable {
	ctx, stop := context.WithCancel(t.Context())
	s := &stoppable{
		Runtime:  testRuntime(options{shutdownDelay: 5 * time.Second, shutdownTimeout: 20 * time.Second}),
		listener: &pipes{make(chan net.Conn), make(chan struct{})}, stop: stop, served: make(chan error, 1),
	}
	server := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(map[string]time.Duration{"/slow": 15 * time.Second, "/stuck": time.Hour}[r.URL.Path]):
		case <-r.Context().Done():
		}
	})}
	go func() { s.served <- s.Serve(ctx, server, s.listener) }()
	return s
}

// dial returns nil once the listener is closed.
func (s *stoppable) dial(t *testing.T) net.Conn {
	near, far := net.Pipe()
	t.Cleanup(func() { _ = near.Close() })
	select {
	case s.listener.accepted <- far:
		return near
	case <-s.listener.closed:
		return nil
	}
}

func get(conn net.Conn, path string) (closes bool, err error) {
	if _, err := io.WriteString(conn, "GET "+path+" HTTP/1.1\r\nHost: a\r\n\r\n"); err != nil {
		return false, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return response.Close, err
}

func TestAnswersCloseTheirConnectionFromTheSignalOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startStoppable(t)
		conn := s.dial(t)
		for _, signalled := range []bool{false, true} {
			s.stopping.Store(signalled)
			if closes, err := get(conn, "/"); err != nil || closes != signalled {
				t.Errorf("signalled %t: closes %t, %v", signalled, closes, err)
			}
		}
		s.stop()
		<-s.served
	})
}

func TestAServerListensWhileCallersStillCome(t *testing.T) {
	// After the last caller it waits for 1 s, and for 10 s in all.
	for callers, want := range map[int]time.Duration{0: 0, 6: 3500 * time.Millisecond, 100: 10 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s, began := startStoppable(t), time.Now()
			var calls sync.WaitGroup
			for i := range callers {
				calls.Go(func() {
					time.Sleep(time.Duration(i) * 500 * time.Millisecond)
					if conn := s.dial(t); conn != nil {
						_, _ = get(conn, "/") // The last may be told to retry.
					}
				})
			}
			synctest.Wait()
			s.stop()
			<-s.listener.closed
			if took := time.Since(began); took != want {
				t.Errorf("with %d callers it listened for %s, want %s", callers, took, want)
			}
			calls.Wait()
			<-s.served
		})
	}
}

func TestRequestsInFlightHaveTheShutdownTimeout(t *testing.T) {
	for path, want := range map[string]error{"/slow": nil, "/stuck": context.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			s := startStoppable(t)
			s.dial(t) // A caller that neither sends nor reads holds up nothing.
			time.AfterFunc(time.Second, s.stop)
			if _, err := get(s.dial(t), path); (err == nil) != (want == nil) {
				t.Errorf("%s: %v", path, err)
			}
			if err := <-s.served; !errors.Is(err, want) {
				t.Errorf("%s: Serve returned %v, want %v", path, err, want)
			}
		})
	}
}

// crossing is a connection on which the second request is still on its way when the server shuts down.
type crossing struct {
	net.Conn

	writes   atomic.Int32
	shutDown func()
	// replied gets a value for each read that has returned.
	replied chan struct{}
}

func (c *crossing) Read(data []byte) (int, error) {
	defer func() { c.replied <- struct{}{} }()
	return c.Conn.Read(data)
}

func (c *crossing) Write(data []byte) (int, error) {
	if c.writes.Add(1) == 2 {
		<-c.replied
		c.shutDown()
		<-c.replied
		_, _ = c.Conn.Write(data) // The sender cannot tell whether it arrives.
		return len(data), nil
	}
	return c.Conn.Write(data)
}

// The API server calls webhooks with this client.
func TestAPostThatCrossesTheShutdownGoesToAnotherReplica(t *testing.T) {
	var handled [2]atomic.Int32
	count := func(replica int) http.Handler {
		return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { handled[replica].Add(1) })
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() {
		served <- testRuntime(options{shutdownTimeout: time.Minute}).Serve(ctx, &http.Server{Handler: count(0)}, listener)
	}()
	other := httptest.NewServer(count(1))
	defer other.Close()

	config := &rest.Config{Host: "http://webhook.test", ContentConfig: rest.ContentConfig{NegotiatedSerializer: serializer.NewCodecFactory(runtime.NewScheme())}}
	config.Dial = func(dialing context.Context, network, _ string) (net.Conn, error) {
		if ctx.Err() != nil {
			return new(net.Dialer).DialContext(dialing, network, other.Listener.Addr().String())
		}
		conn, err := new(net.Dialer).DialContext(dialing, network, listener.Addr().String())
		return &crossing{Conn: conn, shutDown: stop, replied: make(chan struct{}, 10)}, err
	}
	config.Proxy = http.ProxyURL(nil)
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := client.Post().Body([]byte("{}")).Do(t.Context()).Error(); err != nil {
			t.Fatal(err)
		}
	}
	if err := <-served; err != nil || handled[0].Load() != 1 || handled[1].Load() != 1 {
		t.Errorf("the replicas handled %d and %d requests, want one each; Serve returned %v", handled[0].Load(), handled[1].Load(), err)
	}
}

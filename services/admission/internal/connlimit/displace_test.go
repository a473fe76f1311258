package connlimit

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
)

// starvedConn is the connection of a client that does not get round to reading until it has sent a request.
type starvedConn struct {
	net.Conn
	sent     chan struct{}
	noteSent func()
}

func (c starvedConn) Write(data []byte) (int, error) {
	defer c.noteSent()
	return c.Conn.Write(data)
}

func (c starvedConn) Read(data []byte) (int, error) {
	<-c.sent
	return c.Conn.Read(data)
}

// The API server calls webhooks with this client, and pools the connections that it has opened and not needed.
func TestAReviewSentOnADisplacedConnectionIsSentAgain(t *testing.T) {
	var displaced atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		size, _ := io.Copy(io.Discard, request.Body)
		fmt.Fprint(w, size)
	}))
	limiter := New(func() bool { return false }, func() { displaced.Add(1) })
	server.Listener = limiter.Listen(server.Listener)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	Attach(server.Config)
	server.StartTLS()
	defer server.Close()
	transport := server.Client().Transport.(*http.Transport)

	// The last gets in only once the first has lost its place.
	var unused []net.Conn
	for i := range maxConnections + 1 {
		dial := new(net.Dialer).DialContext
		if i == 0 || i == maxConnections {
			dial = (&tls.Dialer{Config: transport.TLSClientConfig}).DialContext
		}
		c, err := dial(t.Context(), "tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		unused = append(unused, c)
	}
	sent := make(chan struct{})
	pool := make(chan net.Conn, 2)
	pool <- starvedConn{unused[0], sent, sync.OnceFunc(func() { close(sent) })}
	pool <- unused[maxConnections]
	transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) { return <-pool, nil }

	base, _ := url.Parse(server.URL)
	review := strings.Repeat("x", 2000)
	answer, err := rest.NewRequestWithClient(base, "", rest.ClientContentConfig{}, server.Client()).Verb(http.MethodPost).Body([]byte(review)).DoRaw(t.Context())
	if err != nil || string(answer) != fmt.Sprint(len(review)) || displaced.Load() == 0 {
		t.Errorf("got %q and %v, after %d were displaced", answer, err, displaced.Load())
	}
}

func TestOnlySoManyDisplacedConnectionsStayOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		var closed atomic.Int64
		for range maxConnections + maxLeaving + 1 {
			c := r.dial()
			go func() {
				_, _ = io.Copy(io.Discard, c)
				closed.Add(1)
			}()
		}
		time.Sleep(stallTimeout + acceptRetry)
		synctest.Wait()
		atOnce := closed.Load()
		time.Sleep(leaveTimeout)
		synctest.Wait()
		if atOnce != 1 || closed.Load() != maxLeaving+1 {
			t.Errorf("%d were closed at once and %d in the end, want 1 and %d", atOnce, closed.Load(), maxLeaving+1)
		}
	})
}

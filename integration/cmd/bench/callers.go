package main

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	slowCallers    = 1000
	stressDuration = 10 * time.Second
	overloadFactor = 10
)

// postOnNewConnections posts each review on a new connection. If leave is set, the client never closes it.
func (b *bench) postOnNewConnections(t harness.T, a *authorizer, reviews int, leave bool) {
	transport := b.transport(t)
	var (
		group     errgroup.Group
		latencies = make([]time.Duration, reviews)
	)
	group.SetLimit(targetClients)
	cpu := cpuTime(t, a.Pid())
	for n := range reviews {
		group.Go(func() error {
			own, began := transport.Clone(), time.Now()
			own.DisableKeepAlives = !leave
			defer func() { latencies[n] = time.Since(began) }()
			return a.ask(context.Background(), &http.Client{Transport: own, Timeout: harness.Patience}, n)
		})
		if leave && n == reviews/2 {
			b.report.printf("  peak after %d reviews on abandoned connections: %.1f MiB\n", n, peakMiB(t, a.Pid()))
		}
	}
	harness.Check(t, group.Wait())
	if p50, p99 := percentiles(latencies); leave {
		b.report.printf("  peak after %d: %.1f MiB; with its handshake each took %.2f ms of CPU, %.1f ms (p50) and %.1f ms (p99)\n", reviews,
			peakMiB(t, a.Pid()), milliseconds(cpuTime(t, a.Pid())-cpu)/float64(reviews), milliseconds(p50), milliseconds(p99))
	}
}

func (b *bench) transport(t harness.T) *http.Transport {
	transport, ok := b.env.HTTPClient(t).Transport.(*http.Transport)
	if !ok {
		t.Fatalf("the harness's client has no http.Transport")
	}
	return transport
}

// slowClients stall in a long header or a long body, and come back when they are cut off. Meanwhile
// new clients send one review each, and the longest wait is reported.
func (b *bench) slowClients(t harness.T, a *authorizer) {
	const head = "POST /v1/authorize HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
	starts := []string{
		head + "Padding: " + strings.Repeat("a", 12<<10),
		head + "Content-Length: 32000\r\n\r\n" + strings.Repeat(" ", 31000),
		head + "Content-Length: 1000000\r\n\r\n" + strings.Repeat(" ", 31000),
	}
	ctx, cancel := context.WithTimeout(context.Background(), stressDuration)
	defer cancel()
	transport := b.transport(t)
	var callers sync.WaitGroup
	defer callers.Wait()
	for i := range slowCallers {
		callers.Go(func() {
			for ctx.Err() == nil {
				stall(ctx, &tls.Dialer{Config: transport.TLSClientConfig}, a.Addr, starts[i%len(starts)])
			}
		})
	}
	var longest time.Duration
	for n := 0; ctx.Err() == nil; n++ {
		own, began := transport.Clone(), time.Now()
		own.DisableKeepAlives = true
		harness.Eventually(t, "a new client's answer", func() error { return a.ask(context.Background(), &http.Client{Transport: own}, n) })
		longest = max(longest, time.Since(began))
	}
	b.report.atMost(a.name+": longest wait behind slow clients", longest.Seconds(), authorizeTimeoutSeconds, "s")
}

// stall ends with the connection, however that ends.
func stall(ctx context.Context, dialer *tls.Dialer, addr, start string) {
	c, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	defer c.Close()
	defer context.AfterFunc(ctx, func() { _ = c.SetDeadline(time.Now()) })()
	_, _ = io.WriteString(c, start)
	_, _ = io.Copy(io.Discard, c)
}

// overload finds the rate at which costly reviews are judged, and then starts ten times as many,
// whether or not the earlier ones have been answered. Each caller waits as long as the API server would.
func (b *bench) overload(t harness.T, a *authorizer) {
	transport := b.transport(t)
	transport.MaxIdleConnsPerHost, transport.MaxConnsPerHost = slowCallers, slowCallers
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: authorizeTimeoutSeconds * time.Second}
	var serial, judged atomic.Int64
	send := func() {
		r := review{body: accessReviewOf(int(serial.Add(1)), `"resource": "configmaps", "namespace": "shop"`)}
		reply, err := server{url: a.URL() + "/v1/authorize?timeout=" + client.Timeout.String()}.post(context.Background(), client, r)
		if err == nil && !strings.Contains(string(reply), "evaluationError") {
			judged.Add(1)
		}
	}

	var callers sync.WaitGroup
	began := time.Now()
	for range targetClients {
		callers.Go(func() {
			for time.Since(began) < stressDuration/3 {
				send()
			}
		})
	}
	callers.Wait()
	capacity := float64(judged.Swap(0)) / time.Since(began).Seconds()

	sent := 0
	for began = time.Now(); time.Since(began) < stressDuration; time.Sleep(time.Millisecond) {
		for due := int(overloadFactor * capacity * time.Since(began).Seconds()); sent < due; sent++ {
			callers.Go(send)
		}
	}
	callers.Wait()
	b.report.printf("  it judges %.0f costly reviews a second; sent %.0f a second, it judged %.0f a second and shed the rest\n",
		capacity, float64(sent)/stressDuration.Seconds(), float64(judged.Load())/time.Since(began).Seconds())
	began = time.Now()
	harness.Eventually(t, "admission to recover", func() error { return a.ask(context.Background(), client, 0) })
	b.report.atMost(a.name+": recovery from tenfold load", time.Since(began).Seconds(), authorizeTimeoutSeconds, "s")
}

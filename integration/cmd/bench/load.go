package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	minRequests = 200
	warmUpShare = 10 // one in this many requests comes first and is not counted
)

// server is a process that takes reviews.
type server struct {
	name    string
	url     string
	ca      []byte
	pid     int
	decides bool // false for a floor, whose answer is not checked
	audits  bool // it may go on judging a review after the answer
}

// fewerRequests is for reviews that are slow, and for rounds that are many.
func (o options) fewerRequests() int { return max(minRequests, o.requests/10) }

// load posts reviews over one kept-alive connection for each client, and checks every verdict.
func load(t harness.T, s server, clients, requests int, next func(i int) review) measurement {
	connections := make([]*http.Client, clients)
	for i := range connections {
		connections[i] = harness.Trusting(t, s.ca)
		defer connections[i].CloseIdleConnections()
	}
	var serial atomic.Int64
	send := func(latencies []time.Duration) {
		group, ctx := errgroup.WithContext(context.Background())
		for first, client := range connections {
			group.Go(func() error {
				for i := first; i < len(latencies); i += clients {
					r := next(int(serial.Add(1)))
					began := time.Now()
					reply, err := s.post(ctx, client, r)
					latencies[i] = time.Since(began)
					if err == nil && s.decides {
						err = r.check(reply)
					}
					if err != nil {
						return fmt.Errorf("%s: %w", s.name, err)
					}
				}
				return nil
			})
		}
		harness.Check(t, group.Wait())
	}

	send(make([]time.Duration, max(clients, requests/warmUpShare)))
	latencies := make([]time.Duration, requests)
	cpu := s.cpuWhenDone(t)
	began := time.Now()
	send(latencies)
	m := measurement{PerSecond: float64(requests) / time.Since(began).Seconds()}
	m.CPU = (s.cpuWhenDone(t) - cpu) / time.Duration(requests)
	m.P50, m.P99 = percentiles(latencies)
	return m
}

// cpuWhenDone returns the server's CPU time once it has done what the reviews so far have left it to do.
func (s server) cpuWhenDone(t harness.T) time.Duration {
	const pause, idleShare = 500 * time.Millisecond, 20
	cpu := cpuTime(t, s.pid)
	for began := time.Now(); s.audits; {
		time.Sleep(pause)
		before := cpu
		if cpu = cpuTime(t, s.pid); cpu-before < pause/idleShare {
			break
		}
		if time.Since(began) > harness.Patience {
			t.Fatalf("%s is still busy %s after its last review", s.name, harness.Patience)
		}
	}
	return cpu
}

func percentiles(samples []time.Duration) (p50, p99 time.Duration) {
	slices.Sort(samples)
	return samples[len(samples)/2], samples[(len(samples)*99+99)/100-1]
}

func (s server) post(ctx context.Context, client *http.Client, r review) ([]byte, error) {
	return harness.Send(ctx, client, http.MethodPost, s.url, r.body)
}

// answer is the response in an AdmissionReview.
type answer struct {
	UID     string
	Allowed bool
	Status  struct{ Message string }
}

func decodeAnswer(reply []byte) (answer, error) {
	var decoded struct{ Response answer }
	err := json.Unmarshal(reply, &decoded)
	return decoded.Response, err
}

func (r review) check(reply []byte) error {
	got, err := decodeAnswer(reply)
	if err != nil {
		return err
	}
	if got.UID != r.uid || got.Allowed != (r.denial == "") || !strings.Contains(strings.ToLower(got.Status.Message), r.denial) {
		return fmt.Errorf("wrong verdict for review %s, which should be allowed=%t %s: %s", r.uid, r.denial == "", r.denial, reply)
	}
	return nil
}

// cpuTime is a process's user and system time. Its CPU clock counts nanoseconds, where /proc counts ticks of 10 ms.
func cpuTime(t harness.T, pid int) time.Duration {
	const schedulerClock = 2 // as in clock_getcpuclockid(3)
	var now unix.Timespec
	harness.Check(t, unix.ClockGettime(int32(^pid<<3|schedulerClock), &now))
	return time.Duration(now.Nano())
}

// peakMiB is a process's largest resident size so far.
func peakMiB(t harness.T, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	harness.Check(t, err)
	return numberAfter(t, string(status), "VmHWM:") / 1024
}

func numberAfter(t harness.T, text, label string) (number float64) {
	_, rest, _ := strings.Cut(text, label)
	_, err := fmt.Sscan(rest, &number)
	harness.Check(t, err)
	return number
}

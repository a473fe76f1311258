package kube

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// longestRetryAfter keeps one absurd header from stopping a service for good.
	longestRetryAfter = 10 * time.Minute
	maxHeldPaths      = 4096
)

// HeldMessage is the message of a refusal that [HonourRetryAfter] repeats.
const HeldMessage = "the API server has asked for a pause in these requests"

// RetryAfter returns how long a response says to wait, or zero.
func RetryAfter(response *http.Response) time.Duration {
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode < http.StatusInternalServerError {
		return 0
	}
	header := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(header, 10, 64); err == nil {
		return RetryAfterSeconds(seconds)
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(date), 0), longestRetryAfter)
	}
	return 0
}

// RetryAfterSeconds is RetryAfter for the number in a Status.
func RetryAfterSeconds(seconds int64) time.Duration {
	return time.Duration(min(max(seconds, 0), int64(longestRetryAfter/time.Second))) * time.Second
}

// HonourRetryAfter sends no request while a Retry-After for its method and path lasts. It repeats the refusal instead,
// with the time that is left. client-go waits only within one call, which a time-out or a caller's own retry cuts short.
func HonourRetryAfter(next http.RoundTripper) http.RoundTripper {
	return &holdingTransport{next: next, holds: map[route]hold{}}
}

type holdingTransport struct {
	next http.RoundTripper

	mu    sync.Mutex // guards holds
	holds map[route]hold
}

type route struct{ method, path string }

type hold struct {
	code  int
	until time.Time
}

// WrappedRoundTripper lets client-go reach the transport underneath.
func (t *holdingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *holdingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	key := route{request.Method, request.URL.Path}
	t.mu.Lock()
	held := t.holds[key]
	t.mu.Unlock()
	if time.Now().Before(held.until) {
		if request.Body != nil {
			_ = request.Body.Close() // Nothing was read from it.
		}
		return held.refusal(request), nil
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if wait := RetryAfter(response); wait > 0 {
		t.remember(key, hold{response.StatusCode, time.Now().Add(wait)})
	}
	return response, nil
}

func (t *holdingTransport) remember(key route, next hold) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(t.holds, func(_ route, h hold) bool { return h.until.Before(now) })
	last, known := t.holds[key]
	if next.until.After(last.until) && (known || len(t.holds) < maxHeldPaths) {
		t.holds[key] = next
	}
}

func (h hold) refusal(request *http.Request) *http.Response {
	seconds, reason := max(1, int((time.Until(h.until)+time.Second-1)/time.Second)), ""
	if h.code == http.StatusTooManyRequests {
		reason = "TooManyRequests"
	}
	body := fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"message":%q,"details":{"retryAfterSeconds":%d}}`,
		h.code, reason, HeldMessage, seconds)
	return &http.Response{
		StatusCode: h.code, Status: fmt.Sprint(h.code, " ", http.StatusText(h.code)), Request: request,
		Header: http.Header{"Content-Type": {"application/json"}, "Retry-After": {strconv.Itoa(seconds)}},
		Body:   io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body)),
	}
}

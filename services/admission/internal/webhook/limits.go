package webhook

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/connlimit"
)

const (
	// maxBodyBytes holds an object and its old version, each of the API server's limit of 3 MiB,
	// even if every byte takes six in JSON, as < does.
	maxBodyBytes = 40 << 20
	// smallBodyBytes is what a connection may hold without asking, so that large reviews that
	// arrive slowly never hold up ordinary ones.
	smallBodyBytes = 32 << 10
	// maxBytesInFlight bounds all larger bodies together, since decoded they take about ten times
	// as much. A body that is larger still goes alone.
	maxBytesInFlight = 2 << 20

	maxAnonymousBytes = 1 << 20
	// maxAnonymousReviews leaves most connections to the API server.
	maxAnonymousReviews = 32
)

// limits bounds the work in progress. Those who wait are bounded by connections and their deadline.
type limits struct {
	*evaluationLimiter
	inFlight *semaphore.Weighted
	small    sync.Pool
	// maxBody is the limit of one body, and room is that of inFlight.
	maxBody, room int64
}

type body struct {
	bytes.Buffer
	limited  io.LimitedReader
	reserved int64
	// truncated is set if the body was over the limit, and this is its beginning.
	truncated bool
	// isRetained keeps the buffer from being used again.
	isRetained bool
}

func newLimits() *limits {
	return &limits{inFlight: semaphore.NewWeighted(maxBytesInFlight), evaluationLimiter: newEvaluationLimiter(), maxBody: maxBodyBytes, room: maxBytesInFlight}
}

// newAnonymousLimits are for callers other than the API server. If they shared its limits, any Pod
// could make its reviews wait until failurePolicy: Ignore let them through.
func newAnonymousLimits() *limits {
	one := &evaluationLimiter{least: 1, limit: 1, busy: func() bool { return true }}
	return &limits{inFlight: semaphore.NewWeighted(maxAnonymousBytes), evaluationLimiter: one, maxBody: maxAnonymousBytes, room: maxAnonymousBytes}
}

func overloaded() *refusal {
	return &refusal{http.StatusServiceUnavailable, "overloaded", "admission is overloaded: the review's turn did not come in time"}
}

func (l *limits) tooLarge() *refusal {
	return &refusal{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("the body is larger than the limit of %d MiB", l.maxBody>>20)}
}

// read returns the body of a request, which the caller must release. Of a review that is too
// large it returns the beginning, for that to be denied.
func (l *limits) read(ctx context.Context, w http.ResponseWriter, r *http.Request) (*body, *refusal) {
	// The API server always sends a timeout, and an HTTP error would not stop its request.
	if r.ContentLength > l.maxBody && r.URL.Path != authorizePath && r.URL.RawQuery == "" {
		return nil, l.tooLarge()
	}
	b, pooled := l.small.Get().(*body)
	if !pooled {
		b = &body{}
	}
	// Announcing a large body is not enough to have room set aside for it.
	problem := b.fill(r, smallBodyBytes)
	if problem == nil && b.Len() > smallBodyBytes {
		problem = l.readLarge(ctx, w, r, b)
	}
	if problem != nil {
		l.release(b)
		return nil, problem
	}
	return b, nil
}

func (l *limits) readLarge(ctx context.Context, w http.ResponseWriter, r *http.Request, b *body) *refusal {
	size := r.ContentLength
	if size < 0 || size > l.room {
		size = l.room
	}
	resume := connlimit.Queue(ctx)
	err := l.inFlight.Acquire(ctx, size)
	resume()
	if err != nil {
		return overloaded()
	}
	b.reserved = size
	// Where deadlines are not supported, the server's own read timeout still holds.
	control := http.NewResponseController(w)
	deadline, _ := ctx.Deadline()
	_ = control.SetReadDeadline(deadline)
	limit := l.maxBody
	if r.URL.Path == authorizePath {
		limit = maxAccessBytes
	} else if r.ContentLength > limit {
		limit = smallBodyBytes
	}
	if problem := b.fill(r, limit); problem != nil {
		return problem
	}
	b.truncated = int64(b.Len()) > limit
	// The API server could miss an answer that came while it was still sending.
	_, _ = io.Copy(io.Discard, r.Body)
	_ = control.SetReadDeadline(time.Time{})
	return nil
}

// fill reads until the body ends or is one byte over limit.
func (b *body) fill(r *http.Request, limit int64) *refusal {
	b.Grow(max(int(min(r.ContentLength, limit))-b.Len(), 0) + bytes.MinRead + 1)
	b.limited = io.LimitedReader{R: r.Body, N: limit + 1 - int64(b.Len())}
	if _, err := b.ReadFrom(&b.limited); err != nil {
		return &refusal{http.StatusBadRequest, "malformed", "cannot read the body: " + err.Error()}
	}
	return nil
}

// vacate gives back the room of a body that is still in use.
func (l *limits) vacate(b *body) {
	if b.reserved > 0 {
		l.inFlight.Release(b.reserved)
		b.reserved, b.isRetained = 0, true
	}
}

func (l *limits) release(b *body) {
	l.vacate(b)
	if b.isRetained {
		return
	}
	b.Reset()
	b.limited.R = nil
	l.small.Put(b)
}

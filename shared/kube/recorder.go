package kube

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
)

const (
	eventWritesPerSecond = 1
	eventWriteBurst      = 25
	eventQueueLength     = 256
	maxSeries            = 1024
	// An object's further messages for one reason share a single Event, so that a noisy object starves no other.
	maxSeriesPerSubject = 10
	repeatInterval      = time.Minute
	seriesIdleTime      = 10 * time.Minute
	eventDrainTime      = 5 * time.Second
	combinedPrefix      = "(combined from similar events): "
)

// RecorderOptions configures a Recorder.
type RecorderOptions struct {
	Component string // such as plimsoll-admission
	Log       *slog.Logger
	Metrics   prometheus.Registerer // optional
	// QueueLength is how many Events may wait to be written; 256 if it is zero.
	QueueLength int
}

// Recorder writes Events in the background, one a second after a first burst. Repeats raise the count of the first
// Event, once a minute. What does not fit is dropped and counted in plimsoll_events_total.
type Recorder struct {
	client                   *Client
	options                  RecorderOptions
	queue                    chan *series
	written, dropped, failed prometheus.Counter

	mu       sync.Mutex // guards the maps and every series
	series   map[Event]*series
	subjects map[Event]int // live series by Event without its message
}

type series struct {
	occurrences

	queued, dirty, exists bool
}

// NewRecorder returns a Recorder that writes while its Run method runs.
func NewRecorder(client *Client, options RecorderOptions) *Recorder {
	total := promauto.With(options.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "plimsoll_events_total",
		Help: "Kubernetes Events that were written, dropped by the rate limit, or failed.",
	}, []string{"result"})
	return &Recorder{
		client:   client,
		options:  options,
		queue:    make(chan *series, cmp.Or(options.QueueLength, eventQueueLength)),
		written:  total.WithLabelValues("written"),
		dropped:  total.WithLabelValues("dropped"),
		failed:   total.WithLabelValues("failed"),
		series:   map[Event]*series{},
		subjects: map[Event]int{},
	}
}

// Record never waits for the API server.
func (r *Recorder) Record(event Event) {
	event.Message = shorten(event.Message)
	key, subject, now := event, subjectOf(event), time.Now()

	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.series[key]
	if s == nil && r.subjects[subject] >= maxSeriesPerSubject {
		key, s = subject, r.series[subject]
		event.Message = shorten(combinedPrefix + event.Message)
	}
	if s == nil {
		s = &series{occurrences: occurrences{first: now}}
		if len(r.series) >= maxSeries || !r.enqueue(s) {
			r.dropped.Inc()
			return
		}
		s.name = eventName(event)
		r.series[key] = s
		r.subjects[subject]++
	}
	s.Event, s.last, s.dirty = event, now, true
	if s.count < math.MaxInt32 {
		s.count++
	}
}

func subjectOf(event Event) Event {
	event.Message = ""
	return event
}

func (r *Recorder) enqueue(s *series) bool {
	select {
	case r.queue <- s:
		s.queued = true
		return true
	default:
		return false
	}
}

// Run writes Events until ctx ends, then spends up to five seconds on those that are left.
func (r *Recorder) Run(ctx context.Context) {
	writes, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(eventDrainTime, cancel) })

	limiter := rate.NewLimiter(eventWritesPerSecond, eventWriteBurst)
	ticker := time.NewTicker(repeatInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case s := <-r.queue:
			_ = limiter.Wait(ctx) // It fails only at shutdown, which is not rate-limited.
			r.write(writes, s)
		case <-ticker.C:
			r.requeueRepeats()
		case <-ctx.Done():
		}
	}
	for _, s := range r.remaining() {
		if writes.Err() != nil {
			r.dropped.Inc()
			continue
		}
		r.write(writes, s)
	}
}

// requeueRepeats queues the series that have repeated, leaving room for new ones, and forgets idle ones.
func (r *Recorder) requeueRepeats() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, s := range r.series {
		switch {
		case s.queued:
		case time.Since(s.last) >= seriesIdleTime:
			delete(r.series, key)
			subject := subjectOf(key)
			r.subjects[subject]--
			if r.subjects[subject] == 0 {
				delete(r.subjects, subject)
			}
		case s.dirty && 2*len(r.queue) < cap(r.queue):
			r.enqueue(s)
		}
	}
}

// remaining returns what is queued, then the repeats that are not written yet.
func (r *Recorder) remaining() []*series {
	r.mu.Lock()
	defer r.mu.Unlock()
	var left []*series
	for len(r.queue) > 0 {
		left = append(left, <-r.queue)
	}
	for _, s := range r.series {
		if s.dirty && !s.queued {
			left = append(left, s)
		}
	}
	return left
}

func (r *Recorder) write(ctx context.Context, s *series) {
	r.mu.Lock()
	state, exists := s.occurrences, s.exists
	// Even a failed create may have been stored, so later writes start with a patch.
	s.queued, s.dirty, s.exists = false, false, true
	r.mu.Unlock()

	if err := r.client.writeEvent(ctx, r.options.Component, state, exists); err != nil {
		r.failed.Inc()
		r.options.Log.Warn("cannot write an Event", "reason", state.Reason, "kind", state.Object.Kind, "name", state.Object.Name, "error", err)
		return
	}
	r.written.Inc()
}

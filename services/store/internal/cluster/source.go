// Package cluster is the store's source when it runs against an API server.
//
// It speaks JSON over plain HTTP requests and decodes one item at a time, so memory does not depend on the size
// of a response. Each feed has a goroutine for its watch, and another while it lists for late subscribers. One more
// polls discovery, which is also the proof that the API server is alive, and one paces the feeds of bulk
// subscriptions. No object is ever logged.
package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"github.com/plimsoll-io/plimsoll/services/store/internal/discovery"
	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// Config says how to reach the API server.
type Config struct {
	Client  *http.Client
	Server  *url.URL
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// PagedOnly turns streaming lists off.
	PagedOnly bool
	Timing    Timing
}

// Timing holds the source's intervals.
type Timing struct {
	// Poll is the time between requests for discovery, which cost a 304 when nothing has changed.
	Poll time.Duration
	// ListSilence is how long a streaming list may be quiet before its end bookmark is given up on.
	ListSilence time.Duration
	// WatchSilence is how long a watch may be quiet before it is reopened. Bookmarks come about once a minute.
	WatchSilence time.Duration
	// ShortestWatch is how long a watch must have lasted to be resumed without a list.
	ShortestWatch            time.Duration
	FirstRetry, LongestRetry time.Duration
}

// DefaultTiming suits a real API server.
func DefaultTiming() Timing {
	return Timing{
		Poll: time.Second, ListSilence: 5 * time.Second, WatchSilence: 90 * time.Second, ShortestWatch: time.Second,
		FirstRetry: 100 * time.Millisecond, LongestRetry: 5 * time.Second,
	}
}

// Source reads one cluster.
type Source struct {
	config        Config
	api           api
	discovery     *discoveryCache
	lists         *prometheus.CounterVec
	readingSchema *semaphore.Weighted
	pacer         *pacer
	// failing counts the watchers whose last attempt failed.
	failing atomic.Int64
}

// New returns a source without contacting the server.
func New(config Config) *Source {
	client := *config.Client
	client.Transport = kube.HonourRetryAfter(cmp.Or(client.Transport, http.DefaultTransport))
	api := api{client: &client, server: config.Server}
	return &Source{
		config: config, api: api, pacer: newPacer(), readingSchema: semaphore.NewWeighted(1),
		discovery: &discoveryCache{api: api, log: config.Log, refreshing: semaphore.NewWeighted(1)},
		lists: promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_store_lists_total", Help: "Lists asked of the API server, by mode and outcome.",
		}, []string{"mode", "outcome"}),
	}
}

// Poll keeps discovery and Heard current, and lets bulk watches begin, until ctx ends.
func (s *Source) Poll(ctx context.Context) {
	var pacing sync.WaitGroup
	defer pacing.Wait()
	pacing.Go(func() { s.pacer.run(ctx) })
	for ctx.Err() == nil {
		_ = s.discovery.refresh(ctx) // refresh logs it, and Heard grows old.
		backoff.Sleep(ctx, s.config.Timing.Poll)
	}
}

// Heard returns when the last request for discovery that succeeded was sent.
func (s *Source) Heard() time.Time {
	if heard := s.discovery.heard.Load(); heard != nil {
		return *heard
	}
	return time.Time{}
}

// Discovery returns the last known discovery.
func (s *Source) Discovery() discovery.Snapshot { return s.discovery.latest.Load() }

// RefreshDiscovery returns once discovery is as new as the moment of the call.
func (s *Source) RefreshDiscovery(ctx context.Context) error { return s.discovery.refresh(ctx) }

// Run lists and watches for one feed until ctx ends, though not always in the calling goroutine.
func (s *Source) Run(ctx context.Context, f *feed.Feed) {
	w := &watcher{source: s, feed: f, paged: s.config.PagedOnly}
	w.log(slog.LevelDebug, "watch begins")
	w.run(ctx)
}

func (s *Source) countList(mode string, err error) {
	outcome := "ok"
	if err != nil {
		outcome = "error"
	}
	s.lists.WithLabelValues(mode, outcome).Inc()
}

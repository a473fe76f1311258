package pathsecret

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

const (
	// grace is how long a secret still counts once it has been replaced. A request keeps the
	// configuration that it began with, and API servers do not all load a new one at once.
	grace = 30 * time.Second
	// readInterval bounds the reads that a caller can cause by making secrets up.
	readInterval = 250 * time.Millisecond
	// maxReads is how many failed reads a review waits for.
	maxReads    = 4
	readTimeout = 5 * time.Second
	// maxAge is how long the last read is relied on while nothing tells of a change.
	maxAge = time.Minute
)

// Verifier knows the paths that are registered.
type Verifier struct {
	read    func(context.Context) ([]string, error)
	log     *slog.Logger
	changed wakeup.Signal

	mu sync.RWMutex // guards the rest
	// until is when each credential stops counting. It is zero for those that are registered.
	until    map[credential]time.Time
	lastRead time.Time
	// nextRead is closed once a read that has not yet begun is over.
	nextRead chan struct{}
}

// NewVerifier takes a function that reads the registered paths from the API server.
func NewVerifier(read func(context.Context) ([]string, error), log *slog.Logger) *Verifier {
	return &Verifier{read: read, log: log, changed: wakeup.New(), until: map[credential]time.Time{}, nextRead: make(chan struct{})}
}

// Changed has the paths read again. It does not block.
func (v *Verifier) Changed() { v.changed.Raise() }

// Knows reports whether only a reader of the webhook configurations could know path. The API server can be
// first to hear of a new secret, so for an unknown one it waits for a read.
func (v *Verifier) Knows(ctx context.Context, path string) bool {
	given := credentialOf(path)
	known, lastRead, nextRead := v.find(given)
	if time.Since(lastRead) > maxAge {
		v.Changed()
	}
	if known || !Has(path) && !lastRead.IsZero() {
		return known
	}
	for asked, reads := time.Now(), 0; !known && (reads == 0 || lastRead.Before(asked)) && reads < maxReads && ctx.Err() == nil; reads++ {
		v.Changed()
		select {
		case <-nextRead:
		case <-ctx.Done():
		}
		known, lastRead, nextRead = v.find(given)
	}
	return known
}

func (v *Verifier) find(given credential) (known bool, lastRead time.Time, nextRead <-chan struct{}) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	until, found := v.until[given]
	return found && (until.IsZero() || time.Now().Before(until)), v.lastRead, v.nextRead
}

// Run reads the paths whenever they may have changed, until ctx ends.
func (v *Verifier) Run(ctx context.Context) {
	failing := false
	for ctx.Err() == nil {
		err := v.refresh(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			v.log.Error("cannot read the webhooks' secrets, so the API server may be taken for another caller", "error", err)
		}
		failing = err != nil
		backoff.Sleep(ctx, readInterval)
		select {
		case <-v.changed:
		case <-ctx.Done():
		}
	}
}

func (v *Verifier) refresh(ctx context.Context) error {
	v.mu.Lock()
	done := v.nextRead
	v.nextRead = make(chan struct{})
	v.mu.Unlock()
	defer close(done)

	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	paths, err := v.read(ctx)
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lastRead = time.Now()
	for old, until := range v.until {
		if until.IsZero() {
			v.until[old] = v.lastRead.Add(grace)
		} else if until.Before(v.lastRead) {
			delete(v.until, old)
		}
	}
	for _, path := range paths {
		v.until[credentialOf(path)] = time.Time{}
	}
	return nil
}

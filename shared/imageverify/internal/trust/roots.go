// Package trust keeps Sigstore's trusted roots: the certificate authorities, logs and timestamp authorities that signatures are
// checked against.
//
// A root is first fetched when something needs it. From then on only Refresh fetches it, and the last good one stays in use
// whatever happens to its source. Nothing is written to disk. Roots is safe for concurrent use.
package trust

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tuf"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/memo"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

const (
	// Interval is how often Refresh should be called.
	Interval   = 10 * time.Second
	tufPeriod  = time.Hour
	firstRetry = time.Second
	lastRetry  = time.Minute
	maxMirrors = 32
)

// Root is one version of a trusted root.
type Root struct {
	*root.TrustedRoot
	sum        [sha256.Size]byte
	superseded atomic.Bool
}

// IsCurrent reports whether what was verified against the root still stands.
func (r *Root) IsCurrent() bool { return !r.superseded.Load() }

func parse(data []byte) (*Root, error) {
	parsed, err := root.NewTrustedRootFromJSON(textfile.Decode(data))
	if err != nil {
		return nil, fmt.Errorf("it is not a trusted_root.json: %w", err)
	}
	return &Root{TrustedRoot: parsed, sum: sha256.Sum256(data)}, nil
}

// Config holds the flags, which say where the root comes from unless a policy does.
type Config struct {
	Mirror, TUFRootFile, TrustedRootFile string
	Guard                                *guard.Guard
	Log                                  *slog.Logger
}

// Roots holds Plimsoll's own root, and those of the TUF repositories that policies name.
type Roots struct {
	config  Config
	tufRoot []byte
	own     *source

	mu      sync.Mutex // guards mirrors, and the state of each source
	mirrors map[memo.Key]*source
}

type source struct {
	name   string
	period time.Duration
	// fetch is never called twice at once.
	fetch func(context.Context) ([]byte, error)

	current       *Root
	err           error
	retry         backoff.Retry
	used, fetched time.Time
	// fetching is closed when the fetch ends. It is nil if there is none.
	fetching chan struct{}
}

// New reads the files, and makes no request.
func New(config Config) (*Roots, error) {
	config.Mirror = cmp.Or(config.Mirror, tuf.DefaultMirror)
	r := &Roots{config: config, tufRoot: tuf.DefaultRoot(), mirrors: map[memo.Key]*source{}}
	var err error
	if config.TUFRootFile != "" {
		if r.tufRoot, err = readTUFRoot(config.TUFRootFile); err != nil {
			return nil, fmt.Errorf("--tuf-root: %w", err)
		}
	}
	if r.own, err = r.newMirror(config.Mirror, r.tufRoot, policy.AnyAddress); err != nil {
		return nil, fmt.Errorf("--tuf-mirror: %w", err)
	}
	if file := config.TrustedRootFile; file != "" {
		r.own = &source{name: file, fetch: func(context.Context) ([]byte, error) { return os.ReadFile(file) }}
		if r.own.current, err = r.own.load(context.Background()); err != nil {
			return nil, fmt.Errorf("--trusted-root: %w", err)
		}
		r.own.fetched = time.Now()
	}
	return r, nil
}

// Get returns the root that a policy asks for. It waits only if that root has never been fetched.
func (r *Roots) Get(ctx context.Context, wanted *policy.SigstoreTrust, addresses policy.Addresses) (*Root, error) {
	if wanted.TrustedRoot != "" {
		return parse([]byte(wanted.TrustedRoot))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s, err := r.sourceFor(wanted, addresses)
	if err != nil {
		return nil, fmt.Errorf("the TUF mirror: %w", err)
	}
	if s.current == nil && s.retry.IsDue() {
		done := r.start(context.WithoutCancel(ctx), s)
		r.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		r.mu.Lock()
	}
	if s.current == nil {
		return nil, fmt.Errorf("no trusted root from %s yet: %w", s.name, cmp.Or(ctx.Err(), s.err))
	}
	return s.current, nil
}

func (r *Roots) sourceFor(wanted *policy.SigstoreTrust, addresses policy.Addresses) (*source, error) {
	mirror := cmp.Or(wanted.TUFMirror, r.config.Mirror)
	if mirror == r.config.Mirror {
		if wanted.TUFRoot == "" {
			return r.own, nil
		}
		addresses = policy.AnyAddress
	}
	key := memo.Parts(nil).Text(mirror, wanted.TUFRoot).Number(int(addresses)).Key()
	s := r.mirrors[key]
	if s == nil {
		tufRoot := r.tufRoot
		if wanted.TUFRoot != "" {
			tufRoot = textfile.Decode([]byte(wanted.TUFRoot))
		}
		var err error
		if s, err = r.newMirror(mirror, tufRoot, addresses); err != nil {
			return nil, err
		}
		r.makeRoom()
		r.mirrors[key] = s
	}
	s.used = time.Now()
	return s, nil
}

func (r *Roots) makeRoom() {
	if len(r.mirrors) < maxMirrors {
		return
	}
	oldest := slices.MinFunc(slices.Collect(maps.Keys(r.mirrors)), func(a, b memo.Key) int { return r.mirrors[a].used.Compare(r.mirrors[b].used) })
	if current := r.mirrors[oldest].current; current != nil {
		current.superseded.Store(true) // nothing would notice a change any more
	}
	delete(r.mirrors, oldest)
}

// start begins a fetch unless there is one, and needs the lock.
func (r *Roots) start(ctx context.Context, s *source) <-chan struct{} {
	if s.fetching != nil {
		return s.fetching
	}
	s.fetching = make(chan struct{})
	go func() {
		loaded, err := s.load(ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.finish(s, loaded, err)
		close(s.fetching)
		s.fetching = nil
	}()
	return s.fetching
}

func (s *source) load(ctx context.Context) (loaded *Root, err error) {
	ctx, cancel := context.WithTimeout(ctx, memo.LoadTimeout)
	defer cancel()
	defer func() {
		if defect := recover(); defect != nil {
			err = fmt.Errorf("internal error: %v", defect)
		}
	}()
	data, err := s.fetch(ctx)
	if err != nil {
		return nil, err
	}
	return parse(data)
}

func (r *Roots) finish(s *source, loaded *Root, err error) {
	if err != nil {
		if s.err == nil && !errors.Is(err, context.Canceled) {
			r.config.Log.Warn("cannot fetch a trusted root", "source", s.name, "keepingTheLast", s.current != nil, "error", err)
		}
		s.err = err
		s.retry.Fail(firstRetry, lastRetry)
		return
	}
	s.err, s.retry, s.fetched = nil, backoff.Retry{}, time.Now()
	if s.current != nil && s.current.sum == loaded.sum {
		return
	}
	if s.current != nil {
		s.current.superseded.Store(true)
	}
	s.current = loaded
	r.config.Log.Info("loaded a trusted root", "source", s.name)
}

// Refresh fetches again the roots that are in use and due at a time, and waits for them.
func (r *Roots) Refresh(ctx context.Context, now time.Time) {
	var fetches []<-chan struct{}
	r.mu.Lock()
	for _, s := range append(slices.Collect(maps.Values(r.mirrors)), r.own) {
		if s.current != nil && !now.Before(s.fetched.Add(s.period)) && !now.Before(s.retry.Due) {
			fetches = append(fetches, r.start(ctx, s))
		}
	}
	r.mu.Unlock()
	for _, done := range fetches {
		<-done
	}
}

// Age is the time since Plimsoll's own root was last fetched, or zero if it never was.
func (r *Roots) Age() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.own.current == nil {
		return 0
	}
	return time.Since(r.own.fetched)
}

package lookup

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/utils/lru"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	maxSchemas = 32
	// A CRD's schema can change while discovery does not.
	schemaLifetime = 30 * time.Second
	// schemaRefreshTimeout is short because there is an answer to fall back on.
	schemaRefreshTimeout = time.Second
)

// schemas implements policy.Schemas for the kinds that were last asked for.
type schemas struct {
	fetch func(ctx context.Context, group, version, kind string) ([]byte, error)
	// epoch counts changes of discovery.
	epoch atomic.Uint64

	mu    sync.Mutex // makes finding or adding an entry one step
	kinds *lru.Cache
}

type kindSchema struct {
	slot         *semaphore.Weighted // guards hash, and lets one caller fetch
	isRefreshing atomic.Bool
	hash         [sha256.Size]byte
	loaded       atomic.Pointer[loadedSchema]
}

type loadedSchema struct {
	converter managedfields.TypeConverter
	checked   time.Time
	epoch     uint64
}

func newSchemas(fetch func(ctx context.Context, group, version, kind string) ([]byte, error)) *schemas {
	return &schemas{fetch: fetch, kinds: lru.New(maxSchemas)}
}

func (s *schemas) expire() { s.epoch.Add(1) }

func (s *schemas) ConverterFor(ctx context.Context, kind schema.GroupVersionKind) (managedfields.TypeConverter, error) {
	entry := s.entry(kind)
	// While one caller refreshes a schema, the others use the old one.
	if loaded := entry.loaded.Load(); s.isCurrent(loaded) || loaded != nil && entry.isRefreshing.Load() {
		return loaded.converter, nil
	}
	if err := withSlot(ctx, entry.slot, func(ctx context.Context) error { return s.refresh(ctx, kind, entry) }); err != nil {
		return nil, err
	}
	return entry.loaded.Load().converter, nil
}

func (s *schemas) entry(kind schema.GroupVersionKind) *kindSchema {
	s.mu.Lock()
	defer s.mu.Unlock()
	cached, _ := s.kinds.Get(kind)
	entry, found := cached.(*kindSchema)
	if !found {
		entry = &kindSchema{slot: semaphore.NewWeighted(1)}
		s.kinds.Add(kind, entry)
	}
	return entry
}

func (s *schemas) isCurrent(loaded *loadedSchema) bool {
	return loaded != nil && loaded.epoch == s.epoch.Load() && time.Since(loaded.checked) < schemaLifetime
}

func (s *schemas) refresh(ctx context.Context, kind schema.GroupVersionKind, entry *kindSchema) error {
	entry.isRefreshing.Store(true)
	defer entry.isRefreshing.Store(false)
	old := entry.loaded.Load()
	if s.isCurrent(old) {
		return nil
	}
	next := &loadedSchema{checked: time.Now(), epoch: s.epoch.Load()}
	if old != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, schemaRefreshTimeout)
		defer cancel()
		next.converter = old.converter
	}
	data, err := s.fetch(ctx, kind.Group, kind.Version, kind.Kind)
	if errors.Is(err, storeclient.ErrNoSchema) {
		return fmt.Errorf("%w: %w", policy.ErrNotFound, err)
	}
	// Through a store outage the last schema stands.
	if err != nil && old == nil {
		return err
	}
	if hash := sha256.Sum256(data); err == nil && hash != entry.hash {
		next.converter, err = newConverter(data)
		if err != nil {
			return fmt.Errorf("the merge schema of %s: %w", kind.Kind, err)
		}
		entry.hash = hash
	}
	entry.loaded.Store(next)
	return nil
}

func newConverter(data []byte) (managedfields.TypeConverter, error) {
	var byName map[string]*spec.Schema
	if err := json.Unmarshal(data, &byName); err != nil {
		return nil, err
	}
	return managedfields.NewTypeConverter(byName, false)
}

package lookup

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// subscriptions is what the policies of one moment are subscribed to. It is replaced, never changed.
type subscriptions struct {
	byKey      map[string]*objectCache
	byResource map[schema.GroupVersionResource][]*objectCache
	// readers names, by the same key, the policies that each cache now serves.
	readers map[string][]string
	// bindings is empty unless a policy uses roles.
	bindings    []*bindingIndex
	roleReaders []string
}

// Want subscribes to what these policies read, and to nothing else. A subscription that is still wanted
// carries on. Call it before the policies take effect. It does not block.
func (s *Sources) Want(policies []*policy.Info) {
	s.wantMu.Lock()
	defer s.wantMu.Unlock()
	old := s.current.Load()
	next := &subscriptions{byKey: map[string]*objectCache{}, readers: map[string][]string{}, byResource: map[schema.GroupVersionResource][]*objectCache{}}

	demands := plan(policies)
	for _, d := range demands[:min(len(demands), maxSubscriptions)] {
		key := d.key()
		cache := old.byKey[key]
		if cache == nil {
			cache = s.startObjectCache(d)
		}
		next.byKey[key], next.readers[key] = cache, d.readers
		next.byResource[d.resource] = append(next.byResource[d.resource], cache)
	}
	for _, info := range policies {
		if info.UsesRoles {
			next.roleReaders = append(next.roleReaders, reasonOf(info))
		}
	}
	next.bindings = s.wantBindings(old.bindings, next.roleReaders)
	s.current.Store(next)

	for key, cache := range old.byKey {
		if next.byKey[key] == nil {
			cache.mirror.Stop()
		}
	}
}

// wantBindings keeps the role bindings subscribed to for as long as some policy reads roles.
func (s *Sources) wantBindings(running []*bindingIndex, readers []string) []*bindingIndex {
	if len(readers) == 0 {
		for _, index := range running {
			index.mirror.Stop()
		}
		return nil
	}
	if len(running) == 0 {
		for _, query := range bindingQueries() {
			running = append(running, s.startBindingIndex(query, readers[0]))
		}
	}
	return running
}

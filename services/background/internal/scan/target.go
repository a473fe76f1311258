package scan

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	// watchPatience is how long a first scan waits for the store's watch. Without the wait, it would have to be
	// repeated when the watch opens.
	watchPatience = 30 * time.Second
	// A resource whose changes come too fast to follow is listed at most a third of the time.
	restFactor  = 2
	watchReason = "policy reports"
	// skippedRetry is how soon a resource is scanned again after lookups were skipped.
	skippedRetry = 2 * time.Minute
)

// target is a resource that is being scanned.
type target struct {
	job
	resource *objectscan.Resource
	changes  *changes
	stop     context.CancelFunc

	// heard is set once the store has said whether it can watch the resource.
	heard bool
	// blocked is set while the last scan got nowhere, so that single objects are not tried either.
	blocked bool
	// complete is the round of the last scan that listed every object.
	complete round
	// restUntil is the earliest time for a scan that makes up for missed changes.
	restUntil time.Time
	// skippedLookups is set once an object has had an error for a lookup whose destination was down.
	skippedLookups atomic.Bool
}

// checkWatch schedules a scan if changes may have been missed.
func (t *target) checkWatch(now time.Time) {
	heard, missed := t.changes.status()
	switch {
	case missed:
		t.scheduleAfterRest(now)
	case heard && !t.heard:
		t.schedule(now)
	}
	t.heard = heard
	if t.skippedLookups.Swap(false) {
		t.scheduleAfterRest(now.Add(skippedRetry))
	}
}

func (t *target) scheduleAfterRest(now time.Time) {
	if t.restUntil.After(now) {
		now = t.restUntil
	}
	t.schedule(now)
}

// rescan leaves a first scan to wait for the watch.
func (t *target) rescan(now time.Time) {
	if t.heard || t.due.IsZero() {
		t.schedule(now)
	}
}

// replan takes in a new snapshot. Only the resources whose results it can change are scanned again.
func (s *scanner) replan(ctx context.Context) {
	previous, next := s.snapshot, s.Policies.Current()
	if previous == next && !s.mustReplan {
		return
	}
	s.mustReplan, s.dormant = false, map[schema.GroupKind]*objectscan.Resource{}
	config := objectscan.Config{Documents: documentsOf(next.Entries), APIs: next.APIs, Env: next.Env, Cluster: s.Cluster, Types: s.Types}
	if s.Filter {
		config.Ignores = next.Settings.Filters
	}
	evaluator, now := objectscan.New(config), time.Now()
	allChanged := previous == nil || previous.Settings != next.Settings || !slices.Equal(s.evaluator.Attachments, evaluator.Attachments)
	targets := make(map[schema.GroupKind]*target, len(evaluator.Resources))
	for _, resource := range evaluator.Resources {
		t := s.targets[resource.GroupKind()]
		if s.narrowed[resource.GroupKind()] != nil && resource.IsWidened() {
			resource = resource.Narrowed()
		}
		switch {
		case t == nil && len(resource.Policies) == 0:
			s.dormant[resource.GroupKind()] = resource
			continue
		case t == nil || subscriptionOf(t.resource) != subscriptionOf(resource):
			t = s.open(ctx, resource)
		case allChanged || !isPlannedAlike(t.resource, resource):
			t.rescan(now)
		}
		t.resource, targets[resource.GroupKind()] = resource, t
	}
	for kind, t := range s.targets {
		if targets[kind] != t {
			t.stop()
			s.pruning.schedule(now)
		}
	}
	maps.DeleteFunc(s.losses, func(kind schema.GroupKind, _ *loss) bool { return targets[kind] == nil })
	if s.loading.err != nil && previous.APIs != next.APIs {
		s.loading.schedule(now)
	}
	s.snapshot, s.evaluator, s.targets = next, evaluator, targets
	s.watchNamespaces(ctx)
}

func isPlannedAlike(a, b *objectscan.Resource) bool {
	return slices.Equal(a.Policies, b.Policies) && slices.Equal(a.Unscanned, b.Unscanned) &&
		slices.Equal(a.OtherVersions, b.OtherVersions) && slices.Equal(a.Listings, b.Listings)
}

// wake returns the target of a kind that has a result or a report, or nil if no policy reaches the kind.
func (s *scanner) wake(ctx context.Context, kind schema.GroupKind) *target {
	if resource := s.dormant[kind]; resource != nil {
		delete(s.dormant, kind)
		s.targets[kind] = s.open(ctx, resource)
		s.targets[kind].resource = resource
	}
	return s.targets[kind]
}

// documentsOf leaves out what does not compile. Its own status says so, better than an error in every report.
// An invalid GlobalContextEntry stays, or its readers would take it for absent and pass.
func documentsOf(entries []*catalog.Entry) (documents []*engine.Policy) {
	for _, entry := range entries {
		if (entry.Problem == nil || entry.Kind.Role == engine.RoleGlobal) && entry.Policy != nil && !entry.Policy.Info().Unreported {
			documents = append(documents, entry.Policy)
		}
	}
	return documents
}

// scope is what one subscription covers.
type scope struct {
	schema.GroupVersionResource
	namespace string
}

// subscriptionOf has no label selector, so that an object which stops matching is still reported.
func subscriptionOf(resource *objectscan.Resource) scope {
	if len(resource.Listings) == 1 {
		return scope{resource.GroupVersionResource, resource.Listings[0].Namespace}
	}
	return scope{GroupVersionResource: resource.GroupVersionResource}
}

func (s *scanner) open(ctx context.Context, resource *objectscan.Resource) *target {
	t := &target{changes: &changes{}}
	t.schedule(time.Now().Add(watchPatience))
	ctx, t.stop = context.WithCancel(ctx)
	watched := subscriptionOf(resource)
	s.Watch(ctx, storeclient.Subscription{
		Group: watched.Group, Version: watched.Version, Resource: watched.Resource, Namespace: watched.namespace,
		ChangesOnly: true, Reason: watchReason,
	}, t.changes.note)
	return t
}

func (t *target) covers(namespace string) bool {
	return slices.ContainsFunc(t.resource.Listings, func(l cleanupplan.Listing) bool { return l.Namespace == "" || l.Namespace == namespace })
}

package lookup

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/lookup/internal/mirror"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// This file answers from the cache the lists that must see every write that finished before a request arrived.
//
// A list with limit=1 gives the cluster's revision, and a cache that has every change up to it is current. But that
// revision also counts writes to other resources, which a watch hears nothing of until its next bookmark. Kubernetes has
// no call that returns the revision of a resource's last change, so the metadata is listed to find it.

const (
	// streamGrace is how long the stream has to reach the cluster's revision before the metadata is listed.
	streamGrace = 10 * time.Millisecond
	// catchUpTimeout is how long a read waits for a change that the cache is known to lack, before it is made live.
	catchUpTimeout = 250 * time.Millisecond
	// maxKeptChecks bounds the finished checks of one subscription, since namespaces come from requests.
	maxKeptChecks = 256
)

type cachedObjects = mirror.Entries[map[string]any]

// checkpoint is what the API server said about a collection at one revision.
type checkpoint struct {
	revision uint64
	// If counted is set, count is the number of objects, and newest is the highest of their resourceVersions.
	counted bool
	count   int
	newest  uint64
}

// reachedBy reports whether cached objects reflect every change up to the checkpoint.
func (p checkpoint) reachedBy(objects cachedObjects, status mirror.Status) bool {
	if status.CompleteTo >= p.revision {
		return true
	}
	// The cache has every object of the checkpoint and no later change. Only a missed deletion could add to its count.
	return p.counted && status.CompleteTo >= p.newest && status.Revision <= p.revision && len(objects) == p.count
}

// check is one attempt to get a checkpoint. All the requests that arrived before it began share it.
type check struct {
	began time.Time
	done  chan struct{}

	// These are set before done is closed.
	point checkpoint
	err   error
	// busy means that other resources keep changing, so the next check need not try the revision alone.
	busy bool
	// present is for a check of absence, and has a hash of each name that it found.
	present []uint64
}

func (c *check) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// checks holds the latest check of each subject, such as a namespace that is read from one subscription.
type checks struct {
	mu     sync.Mutex // guards latest
	latest map[string]*check
}

// join returns the subject's latest check, or starts one if that has finished and began before asOf.
func (c *checks) join(subject string, asOf time.Time, run func(next, previous *check)) *check {
	c.mu.Lock()
	defer c.mu.Unlock()
	previous := c.latest[subject]
	if previous != nil && (!previous.finished() || !previous.began.Before(asOf)) {
		return previous
	}
	if previous == nil {
		previous = &check{}
	}
	if c.latest == nil {
		c.latest = map[string]*check{}
	}
	if len(c.latest) >= maxKeptChecks {
		maps.DeleteFunc(c.latest, func(_ string, kept *check) bool { return kept.finished() })
	}
	next := &check{began: time.Now(), done: make(chan struct{})}
	c.latest[subject] = next
	go func() {
		defer close(next.done)
		run(next, previous)
	}()
	return next
}

// asOf returns a finished check that began at asOf or later.
func (c *checks) asOf(ctx context.Context, subject string, asOf time.Time, run func(next, previous *check)) (*check, error) {
	for {
		latest := c.join(subject, asOf, run)
		select {
		case <-latest.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if !latest.began.Before(asOf) {
			return latest, latest.err
		}
	}
}

// known is asOf for a check that has succeeded already. It returns nil if there is none.
func (c *checks) known(subject string, asOf time.Time) *check {
	c.mu.Lock()
	defer c.mu.Unlock()
	if latest := c.latest[subject]; latest != nil && latest.finished() && latest.err == nil && !latest.began.Before(asOf) {
		return latest
	}
	return nil
}

// currentList answers a list from the cache once that is shown to be current as of query.AsOf.
func (s *Sources) currentList(ctx context.Context, cache *objectCache, query policy.Query) (answer map[string]any, source readSource) {
	if cache.mirror.Status().CompleteTo == 0 {
		return nil, whileStale
	}
	point, err := s.checkpointAsOf(ctx, cache, query)
	if err != nil {
		s.log.Debug("reading live, since the cache cannot be shown to be current", "read", describe(query), "error", err)
		return nil, whileStale
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	source = whileStale
	cache.mirror.Await(ctx, func(objects cachedObjects, status mirror.Status) bool {
		if !status.Fresh || !point.reachedBy(objects.In(query.Namespace), status) {
			return false
		}
		answer, source = cache.answer(query, objects, status.Revision, s.kinds)
		return true
	})
	return answer, source
}

func (s *Sources) checkpointAsOf(ctx context.Context, cache *objectCache, query policy.Query) (point checkpoint, err error) {
	run := func(next, previous *check) { next.err = s.runCheck(cache, query.Namespace, next, previous) }
	err = waiting.Wait(ctx, destinationOfGroup(query.Resource.Group), func(ctx context.Context) error {
		latest, err := cache.checks.asOf(ctx, query.Namespace, query.AsOf, run)
		if err == nil {
			point = latest.point
		}
		return err
	})
	return point, err
}

// runCheck uses no request's context, since others wait for its result.
func (s *Sources) runCheck(cache *objectCache, namespace string, next, previous *check) (err error) {
	collection := kube.Ref{Resource: cache.demand.resource, Namespace: namespace}
	if !previous.busy {
		next.point.revision, err = s.live.revision(s.lifetime, collection)
		if err != nil {
			return err
		}
		if previous.point.counted && previous.point.revision == next.point.revision {
			next.point = previous.point
			return nil
		}
		grace, cancel := context.WithTimeout(s.lifetime, streamGrace)
		defer cancel()
		if cache.mirror.Await(grace, func(_ cachedObjects, status mirror.Status) bool { return status.CompleteTo >= next.point.revision }) {
			return nil
		}
	}
	next.point, err = s.live.count(s.lifetime, collection, cache.demand.selector)
	if err != nil {
		return err
	}
	next.busy = previous.point.counted && next.point.revision != previous.point.revision && next.point.revision != next.point.newest
	return nil
}

// revision returns the cluster's current revision. A list that names no resourceVersion is consistent.
func (l *liveReader) revision(ctx context.Context, collection kube.Ref) (revision uint64, err error) {
	l.reads.revisionChecks.Add(1)
	err = throughGate(ctx, l.gets, destinationOfGroup(collection.Resource.Group), fmt.Sprint(collection), func(ctx context.Context) error {
		list, err := l.cluster.ListMetadata(ctx, collection, metav1.ListOptions{Limit: 1}, func(*metav1.ObjectMeta) {})
		if err != nil {
			return l.failed(err)
		}
		revision, err = parseRevision(list.ResourceVersion)
		return err
	})
	return revision, err
}

// count lists a collection's metadata, and keeps none of it.
func (l *liveReader) count(ctx context.Context, collection kube.Ref, selector string) (checkpoint, error) {
	l.reads.metadataChecks.Add(1)
	point := checkpoint{counted: true}
	err := throughGate(ctx, l.lists, destinationOfGroup(collection.Resource.Group), fmt.Sprint(collection), func(ctx context.Context) error {
		var itemErr error
		list, err := l.cluster.ListMetadata(ctx, collection, metav1.ListOptions{LabelSelector: selector}, func(object *metav1.ObjectMeta) {
			revision, err := parseRevision(object.ResourceVersion)
			if err != nil {
				itemErr = err
			}
			point.count, point.newest = point.count+1, max(point.newest, revision)
		})
		if err != nil {
			return l.failed(err)
		}
		if itemErr != nil {
			return itemErr
		}
		point.revision, err = parseRevision(list.ResourceVersion)
		return err
	})
	if err != nil {
		return checkpoint{}, err
	}
	return point, nil
}

// parseRevision fails for an aggregated API whose versions cannot be ordered.
func parseRevision(resourceVersion string) (uint64, error) {
	revision, err := strconv.ParseUint(resourceVersion, 10, 64)
	if err != nil || revision == 0 {
		return 0, fmt.Errorf("the resourceVersion %.40q is not a number above zero", resourceVersion)
	}
	return revision, nil
}

package lookup

import (
	"context"
	"errors"
	"hash/maphash"
	"net/http"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// This file decides on an object that a fresh subscription does not have.
//
// It may have been created a moment before the request arrived, and only the API server can rule that out: any write
// moves the cluster's revision, and a watch hears of none but its own resource's. So absence needs a check that began after
// the request arrived. Every rule of that request shares it, and so does every request that arrived before it.

const (
	// gatherTime is how long a rule that is judged after the answer waits, so that more requests share its check.
	gatherTime = 100 * time.Millisecond

	// Where one request misses several names in a namespace, a list of its metadata checks them all, for habitTime.
	habitTime      = time.Minute
	maxListedNames = 250
	// Under a stream of writes the API server holds a consistent list for up to 100 ms. After one that was slower than
	// slowList, requesters get the names checked one by one for slowListRest.
	slowList     = 20 * time.Millisecond
	slowListRest = 30 * time.Second
	// failedListRest is for a namespace that has too many objects, or may not be listed.
	failedListRest = 5 * time.Minute

	// maxSubjectBytes keeps long made-up names out of memory.
	maxSubjectBytes = 512
)

var errTooManyNames = errors.New("the namespace has too many objects")

// absences has the checks by path, and what is known of each collection.
type absences struct {
	checks checks
	seed   maphash.Seed

	mu     sync.Mutex // guards habits
	habits map[string]habit
}

// habit is how the names of one collection are best checked.
type habit struct {
	// name is the last that was missed, by the request that arrived then.
	name    string
	arrived time.Time

	severalUntil, slowUntil, failedUntil time.Time
}

func (a *absences) note(collection string, change func(*habit)) habit {
	a.mu.Lock()
	defer a.mu.Unlock()
	h, known := a.habits[collection]
	if a.habits == nil || !known && len(a.habits) >= maxKeptChecks {
		a.habits = map[string]habit{}
	}
	change(&h)
	a.habits[collection] = h
	return h
}

func (h *habit) miss(name string, arrived time.Time) {
	if h.arrived.Equal(arrived) && h.name != name {
		h.severalUntil = time.Now().Add(habitTime)
	}
	h.name, h.arrived = name, arrived
}

func (h *habit) prefersList(isAfterAnswer bool) bool {
	now := time.Now()
	return now.Before(h.severalUntil) && now.After(h.failedUntil) && (isAfterAnswer || now.After(h.slowUntil))
}

// checkAbsent returns ErrNotFound for an object that the cache rightly lacks, and nil for one that must be read.
func (s *Sources) checkAbsent(ctx context.Context, query policy.Query) error {
	a, arrived, object := &s.absences, waiting.Arrived(ctx), uriOf(query, nil)
	collection := uriOf(policy.Query{Resource: query.Resource, Namespace: query.Namespace}, nil)
	switch isNamespace := query.Resource.Group == "" && query.Resource.Resource == "namespaces"; {
	case isNamespace || len(object) > maxSubjectBytes:
		// A Namespace that is asked for nearly always exists, and is only new.
		return nil
	case waiting.IsScan(ctx):
		// A scan follows no request, and judges by the cache what exists too.
		return policy.ErrNotFound
	}
	found := a.checks.known(object, arrived)
	if found == nil {
		found = a.checks.known(collection, arrived)
	}
	if found == nil {
		a.note(collection, func(h *habit) { h.miss(query.Name, arrived) })
		err := waiting.Wait(ctx, destinationOfGroup(query.Resource.Group), func(ctx context.Context) (err error) {
			found, err = s.awaitCheck(ctx, query, collection, arrived)
			return err
		})
		// Checks are everyone's, so their outage is no reason to fail this read.
		if errors.Is(err, waiting.ErrDown) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	if slices.Contains(found.present, maphash.String(a.seed, query.Name)) {
		return nil
	}
	return policy.ErrNotFound
}

func (s *Sources) awaitCheck(ctx context.Context, query policy.Query, collection string, arrived time.Time) (*check, error) {
	a, isAfterAnswer := &s.absences, waiting.IsAfterAnswer(ctx)
	if isAfterAnswer {
		backoff.Sleep(ctx, time.Until(arrived.Add(gatherTime)))
	}
	// The list of an aggregated API need not have all that it would give by name.
	if h := a.note(collection, func(*habit) {}); h.prefersList(isAfterAnswer) && destinationOfGroup(query.Resource.Group) == apiServer {
		found, err := a.checks.asOf(ctx, collection, arrived, func(next, _ *check) { next.present, next.err = s.listNames(query, collection) })
		if err == nil || ctx.Err() != nil {
			return found, err
		}
	}
	return a.checks.asOf(ctx, uriOf(query, nil), arrived, func(next, _ *check) { next.present, next.err = s.getName(query) })
}

// getName and listNames use no request's context, since others wait for their result.
func (s *Sources) getName(query policy.Query) (present []uint64, err error) {
	s.reads.nameChecks.Add(1)
	err = throughGate(s.lifetime, s.live.gets, destinationOfGroup(query.Resource.Group), describe(query), func(ctx context.Context) error {
		_, err := s.live.send(ctx, http.MethodGet, uriOf(query, nil), nil)
		return err
	})
	if errors.Is(err, policy.ErrNotFound) {
		return nil, nil
	}
	return []uint64{maphash.String(s.absences.seed, query.Name)}, err
}

func (s *Sources) listNames(query policy.Query, collection string) (present []uint64, err error) {
	s.reads.namespaceChecks.Add(1)
	began := time.Now()
	err = throughGate(s.lifetime, s.live.gets, apiServer, collection, func(ctx context.Context) error {
		ref := kube.Ref{Resource: query.Resource, Namespace: query.Namespace}
		list, err := s.live.cluster.ListMetadata(ctx, ref, metav1.ListOptions{Limit: maxListedNames}, func(object *metav1.ObjectMeta) {
			present = append(present, maphash.String(s.absences.seed, object.Name))
		})
		if err == nil && list.Continue != "" {
			return errTooManyNames
		}
		return err
	})
	s.absences.note(collection, func(h *habit) {
		if err != nil {
			h.failedUntil = time.Now().Add(failedListRest)
		} else if time.Since(began) > slowList {
			h.slowUntil = time.Now().Add(slowListRest)
		}
	})
	return present, err
}

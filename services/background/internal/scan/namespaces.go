package scan

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// cacheLag lets the lookups' copy of a Namespace catch up, since it comes by another stream.
const cacheLag = time.Second

var errTooMany = errors.New("too many objects to read one by one")

// namespaceWatch collects changes to Namespaces, whose labels can decide the results of all that is in them.
type namespaceWatch struct {
	changes
	stop context.CancelFunc
}

// watchNamespaces subscribes for as long as some policy reads Namespaces.
func (s *scanner) watchNamespaces(ctx context.Context) {
	switch wanted := slices.ContainsFunc(s.evaluator.Resources, (*objectscan.Resource).ReadsNamespaces); {
	case wanted && s.namespaces == nil:
		w := &namespaceWatch{}
		ctx, w.stop = context.WithCancel(ctx)
		subscription := storeclient.Subscription{Version: "v1", Resource: "namespaces", ChangesOnly: true, Reason: watchReason}
		s.Watch(ctx, subscription, func(update storeclient.Update[struct{}]) {
			if update.Reset {
				w.note(update)
			} else {
				time.AfterFunc(cacheLag, func() { w.note(update) })
			}
		})
		s.namespaces = w
	case !wanted && s.namespaces != nil:
		s.namespaces.stop()
		s.namespaces = nil
	}
}

// dispatchNamespaces passes each Namespace that has changed to the resources that it matters to, as a key without a name.
func (s *scanner) dispatchNamespaces() {
	if s.namespaces == nil {
		return
	}
	_, missed := s.namespaces.status()
	changed := s.namespaces.take()
	for _, t := range s.targets {
		if missed && t.heard && t.resource.ReadsNamespaces() {
			t.scheduleAfterRest(time.Now())
		}
		for _, namespace := range changed {
			if t.resource.ReadsNamespace(namespace.Name) {
				t.changes.add(storeclient.Key{Namespace: namespace.Name})
			}
		}
	}
}

// recheckNamespace counts every object in a namespace as changed.
func (s *scanner) recheckNamespace(ctx context.Context, t *target, namespace string) error {
	for _, listing := range t.resource.Listings {
		if listing.Namespace != "" && listing.Namespace != namespace {
			continue
		}
		listing.Namespace = namespace
		err := listing.Each(ctx, s.Cluster, true, func(object *cleanupplan.Candidate) error {
			if kept := t.changes.add(storeclient.Key{Namespace: namespace, Name: object.GetName()}); !kept {
				return errTooMany
			}
			return nil
		})
		if err != nil && !errors.Is(err, errTooMany) {
			return listError{listing, err}
		}
	}
	return nil
}

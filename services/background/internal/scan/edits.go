package scan

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
)

// maxEdited is for one resource. Past it, one list is cheaper than a list for each namespace.
const maxEdited = 256

// noteEdits schedules the scans that a change from the target's resource to the next one calls for.
func (t *target) noteEdits(reach objectscan.Reach, next *objectscan.Resource, now time.Time) {
	// If no edit explains other listings, or they may be forbidden, only a whole scan shows what they hold.
	relisted := !slices.Equal(t.resource.Listings, next.Listings) && (reach.IsEmpty() || next.IsWidened())
	switch {
	case reach.IsEmpty() && !relisted:
	case reach.All || relisted || t.err != nil || len(t.edited)+len(reach.Namespaces) > maxEdited:
		t.rescan(now)
	default:
		for namespace := range reach.Namespaces {
			t.edited[namespace] = true
		}
	}
}

// nextEdited returns a namespace that waits to be scanned again, or no target. A first scan, or a retry, covers them all.
func (s *scanner) nextEdited() (_ *target, namespace string) {
	for _, resource := range s.evaluator.Resources {
		if t := s.targets[resource.GroupKind()]; t != nil && t.isTried() && t.err == nil && len(t.edited) > 0 {
			return t, slices.Min(slices.Collect(maps.Keys(t.edited)))
		}
	}
	return nil, ""
}

// scanNamespace lists all of a resource there, even if no policy wants that any more, so that the reports which it had go.
func (s *scanner) scanNamespace(ctx context.Context, t *target, namespace string) {
	s.round++
	delete(t.edited, namespace)
	listing := t.resource.Listing()
	listing.Namespace = namespace
	walked, stopped := s.walk(ctx, t, []cleanupplan.Listing{listing})
	if stopped {
		return
	}
	err := cmp.Or(walked.failures.err(), walked.listErr)
	if err != nil {
		// A whole scan makes up for it.
		s.finish(ctx, t, err)
	}
	s.Metrics.scanned(err)
	s.Log.Debug("scanned a namespace", "resource", t.resource.GroupResource().String(), "namespace", namespace, "objects", walked.objects, "error", err)
}

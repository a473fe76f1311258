package scan

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/shared/objectscan"
)

// A wildcard reaches every kind of the cluster, and most of those are empty or may not be listed.
const (
	// bulkPatience is watchPatience for the watches that the store opens at a limited rate.
	bulkPatience = 3 * time.Minute
	// The lists that are forbidden share about one attempt in each forbiddenSpacing.
	forbiddenSpacing = 2 * time.Second
)

// isBulk is true of a resource that is scanned only because of wildcards.
func isBulk(resource *objectscan.Resource) bool {
	return len(resource.Policies) > 0 && len(resource.Named) == 0
}

// skipEmpty settles the scans that are due for resources which the store knows to be empty. It leaves `complete` alone,
// so no report is ever deleted on the store's word: a kind that has reports is listed.
func (s *scanner) skipEmpty(now time.Time) {
	for kind, t := range s.targets {
		if !t.changes.isEmpty() {
			continue
		}
		clear(t.edited)
		if t.isDue(now) && !t.hasReports && s.losses[kind] == nil {
			t.due, t.blocked, t.isSkipped = time.Time{}, false, true
			t.finish(nil)
			s.Metrics.scanned(nil)
		}
	}
}

// noteReport is for a stored report about one of the target's objects. The target may be nil.
func (t *target) noteReport() {
	if t == nil {
		return
	}
	if t.isSkipped {
		t.schedule(time.Now())
	}
	t.hasReports, t.isSkipped = true, false
}

// spaceOutForbidden puts off the retry of a list that only a wildcard asked for. If the store is able to watch the
// resource, its first snapshot brings a scan sooner.
func (s *scanner) spaceOutForbidden(t *target) {
	if _, listing := errors.AsType[listError](t.err); listing && apierrors.IsForbidden(t.err) && isBulk(t.resource) {
		t.due = t.retry.Due.Add(time.Duration(len(s.targets)) * forbiddenSpacing)
	}
}

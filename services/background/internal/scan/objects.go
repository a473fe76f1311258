package scan

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/services/background/internal/reports"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

var (
	errDropped = errors.New("no policy wants this list any more")
	errGivenUp = errors.New("no report can be written")
)

// scan lists a resource and updates each object's report. If the policies change meanwhile, it goes on with the new
// ones and is due again.
func (s *scanner) scan(ctx context.Context, t *target) {
	s.round++
	t.due, t.blocked = time.Time{}, false
	t.changes.clear()
	var (
		began, objects = time.Now(), 0
		failures       failures
		listErr        error
	)
	visit := func(object *cleanupplan.Candidate) error {
		if err := s.catchUpMidList(ctx, t); err != nil {
			return err
		}
		if failures.everywhere() {
			return errGivenUp
		}
		objects++
		// An object that was read by itself in this round is newer than the list's copy.
		was := s.markSeen(object)
		if was.seen != s.round && !failures.skips(object.GetNamespace()) {
			s.start(func() { failures.note(object.GetNamespace(), s.updateReport(ctx, t, object, was)) })
		}
		return nil
	}
	for _, listing := range t.resource.Listings {
		err := listing.Each(ctx, s.Cluster, false, visit)
		s.wait()
		if errors.Is(err, errDropped) || ctx.Err() != nil {
			return
		}
		if err != nil && listErr == nil {
			listErr = listError{listing, err}
		}
	}
	if apierrors.IsForbidden(listErr) && t.resource.IsWidened() {
		// The service may have the right to list only what its scans need.
		s.narrowed[t.resource.GroupKind()], s.mustReplan = listErr, true
		t.schedule(began)
		return
	}
	took := time.Since(began)
	t.restUntil = time.Now().Add(restFactor * took)
	if listErr == nil {
		t.complete = s.round
		s.pruning.schedule(began)
		if kind := t.resource.GroupKind(); s.narrowed[kind] == nil {
			delete(s.losses, kind)
		}
	}
	t.blocked = failures.everywhere() || listErr != nil && objects == 0
	err := cmp.Or(failures.err(), listErr)
	s.finish(ctx, t, err)
	s.Metrics.scanned(err)
	s.Log.Debug("scanned a resource", "resource", t.resource.GroupResource().String(), "objects", objects, "took", took, "error", err)
}

// catchUpMidList keeps a long list from holding up changes to policies and objects.
func (s *scanner) catchUpMidList(ctx context.Context, t *target) error {
	if !s.breakIsDue() {
		return nil
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	if s.targets[t.resource.GroupKind()] != t {
		return errDropped
	}
	s.recheck(ctx)
	s.nextBreak = time.Now().Add(tick)
	return nil
}

func (s *scanner) finish(ctx context.Context, t *target, err error) {
	if ctx.Err() != nil {
		return
	}
	if began := t.finish(err); began {
		s.Log.Warn("reports are incomplete; trying again with back-off", "resource", t.resource.GroupResource().String(), "error", err)
	}
}

// markSeen notes that an object exists, and returns its entry as it was.
func (s *scanner) markSeen(object *cleanupplan.Candidate) indexEntry {
	return s.index.update(string(object.GetUID()), func(next *indexEntry) { next.seen = s.round })
}

// updateReport brings an object's report, which has the given entry, up to date.
func (s *scanner) updateReport(ctx context.Context, t *target, object *cleanupplan.Candidate, stored indexEntry) error {
	subject := kube.ObjectRef{
		APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName(), UID: string(object.GetUID()),
	}
	// An object that is being deleted gets no new report, which the garbage collector would only have to delete.
	if subject.UID == "" || object.GetDeletionTimestamp() != nil && stored.digest == reports.Absent {
		return nil
	}
	results, err := s.evaluator.Evaluate(waiting.InScan(ctx, &t.skippedLookups), t.resource, object)
	if err != nil {
		return err
	}
	s.Metrics.objects.Inc()
	findings := reports.Findings{Subject: subject, Scanned: s.kept(results), Keep: s.Keep}
	if len(t.resource.Unscanned) > 0 {
		err = s.mergeAndWrite(ctx, t, object, findings, stored)
	} else {
		err = s.write(ctx, t, findings, nil, stored.digest)
	}
	if errors.Is(err, errOutdated) {
		t.changes.add(storeclient.Key{Namespace: subject.Namespace, Name: subject.Name})
		return nil
	}
	return err
}

func (s *scanner) kept(results []objectscan.Result) []objectscan.Result {
	return slices.DeleteFunc(results, func(r objectscan.Result) bool { return !slices.Contains(s.Keep, r.Result) })
}

// write stores a report, unless it has the digest of the stored one.
func (s *scanner) write(ctx context.Context, t *target, findings reports.Findings, unscanned []objectscan.Result, stored reports.Digest) error {
	subject, results := findings.Subject, findings.Scanned
	if len(unscanned) > 0 {
		results = slices.Concat(results, unscanned)
		objectscan.Sort(results)
	}
	report, err := reports.New(subject, results)
	if err != nil {
		return err
	}
	if len(unscanned) > 0 {
		report.Basis = findings.Basis(report.Digest)
	}
	if report.Digest == stored {
		s.index.record(subject.UID, stored, report.Basis)
		return nil
	}
	return s.store(ctx, s.API.Ref(subject.Namespace, subject.UID), t.resource.GroupKind(), report, stored)
}

package scan

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/services/background/internal/pending"
	"github.com/plimsoll-io/plimsoll/services/background/internal/reports"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// policyTime is how far the store may have brought admission ahead of this service.
const policyTime = 5 * time.Second

// lookForPending reads some of the objects that pending results are about, and reports whether more may be waiting.
// So those results need no watch, and no scan, to reach their reports.
func (s *scanner) lookForPending(ctx context.Context) (backlog bool) {
	began := time.Now()
	subjects := s.Pending.Due(began, recheckBatch)
	// Each has one writer.
	lost, causes := make([][]*backgroundv1.Result, len(subjects)), make([]error, len(subjects))
	for i, subject := range subjects {
		t := s.wake(ctx, subject.Kind)
		if t == nil || len(t.resource.Unscanned) == 0 || !t.covers(subject.Namespace) {
			lost[i], causes[i] = s.Pending.GiveUp(subject, began, policyTime, pending.Unused), s.narrowed[subject.Kind]
			continue
		}
		s.start(func() {
			err := s.lookFor(ctx, t, subject)
			if apierrors.IsForbidden(err) {
				// Left to wait, the results for one resource would take the room of all others.
				lost[i], causes[i] = s.Pending.GiveUp(subject, began, policyTime, pending.Forbidden), err
			} else {
				s.Pending.Looked(subject, began, err == nil)
			}
		})
	}
	s.wait()
	for i, subject := range subjects {
		s.noteLoss(ctx, subject.Kind, lost[i], causes[i])
	}
	return len(subjects) == recheckBatch
}

func (s *scanner) lookFor(ctx context.Context, t *target, subject pending.Subject) error {
	if subject.Name != "" {
		return s.recheckOne(ctx, t, storeclient.Key{Namespace: subject.Namespace, Name: subject.Name})
	}
	if err := s.Limiter.Wait(ctx); err != nil {
		return err
	}
	listing := t.resource.Listing()
	listing.Namespace = subject.Namespace
	err := listing.Each(ctx, s.Cluster, true, func(object *cleanupplan.Candidate) error {
		if s.Pending.Awaits(&object.Unstructured) {
			t.changes.add(storeclient.Key{Namespace: subject.Namespace, Name: object.GetName()})
		}
		return nil
	})
	if err != nil {
		return listError{listing, err}
	}
	return nil
}

// mergeAndWrite is write for an object that may have results which no scan can give: in its report, or pending.
func (s *scanner) mergeAndWrite(ctx context.Context, t *target, object *cleanupplan.Candidate, findings reports.Findings, stored indexEntry) error {
	claim, err := s.Pending.Claim(&object.Unstructured, func(version string) (map[string]any, error) { return s.convert(ctx, t, object, version) })
	if err != nil {
		return err
	}
	var unscanned []objectscan.Result
	if len(claim.Updates) > 0 || stored.hasUnscanned() {
		rules := s.evaluator.Unscanned(ctx, t.resource, object)
		findings.Unscanned = rules.Describe()
		if !claim.IsNew && stored.basis == findings.Basis(stored.digest) {
			return nil
		}
		if stored.hasUnscanned() && len(rules) > 0 {
			unscanned, stored.digest, err = s.readResults(ctx, object)
			if err != nil {
				return err
			}
		}
		unscanned = s.kept(rules.Merge(unscanned, claim.Updates))
	}
	if err := s.write(ctx, t, findings, unscanned, stored.digest); err != nil {
		return err
	}
	claim.Finish()
	return nil
}

// convert returns nil if the object is gone.
func (s *scanner) convert(ctx context.Context, t *target, object *cleanupplan.Candidate, version string) (map[string]any, error) {
	listing := t.resource.Listing()
	listing.Resource.Version = version
	converted, err := listing.Find(ctx, s.Cluster, false, object.GetNamespace(), object.GetName())
	if err != nil {
		return nil, listError{listing, err}
	}
	if converted == nil || converted.GetUID() != object.GetUID() {
		return nil, nil
	}
	return converted.Object, nil
}

// readResults returns what an object's report holds, and its digest. Another tool's report holds nothing of ours.
func (s *scanner) readResults(ctx context.Context, object *cleanupplan.Candidate) (results []objectscan.Result, digest reports.Digest, err error) {
	if err := s.Limiter.Wait(ctx); err != nil {
		return nil, reports.Unknown, err
	}
	ref := s.API.Ref(object.GetNamespace(), string(object.GetUID()))
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", ref.Name).String()}
	err = s.Cluster.Scan(ctx, kube.Ref{Resource: ref.Resource, Namespace: ref.Namespace}, options, false, func(item []byte) error {
		digest = reports.Unknown
		found, err := reports.Read(item)
		if found == nil {
			return err
		}
		digest = found.Digest
		results, err = reports.ResultsOf(item)
		return err
	})
	if err != nil {
		return nil, reports.Unknown, fmt.Errorf("cannot read %s: %w", describe(ref), err)
	}
	if digest == reports.Unknown {
		// Kyverno may have written them.
		objectscan.Redact(object.Request(), results)
	}
	return results, digest, nil
}

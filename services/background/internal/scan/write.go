package scan

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/background/internal/reports"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// errOutdated means that a report has results which were not taken into account, as when the last leader has just written it.
var errOutdated = errors.New("the report has changed")

// store writes a report, or deletes the stored one if the new one is Absent. believed is the stored digest, as far as is known.
func (s *scanner) store(ctx context.Context, ref kube.Ref, subject schema.GroupKind, report *reports.Report, believed reports.Digest) error {
	if err := s.Limiter.Wait(ctx); err != nil {
		return err
	}
	if report.HasFailures() {
		defer s.violations.noteChange()
	} else if believed != reports.Absent {
		defer s.violations.noteRemoval()
	}
	body, err := report.Encode(s.API, time.Now())
	if err != nil {
		return err
	}
	// A create costs the API server less than an apply, and can overwrite nothing.
	if believed == reports.Absent && report.IsWhole() {
		err := s.Cluster.Create(ctx, ref, body, nil)
		s.Metrics.wrote("create", err)
		if !apierrors.IsAlreadyExists(err) {
			return s.written(ref, report, err)
		}
	}
	found, exists, err := s.find(ctx, ref)
	switch {
	case err != nil:
		return fmt.Errorf("cannot read %s: %w", describe(ref), err)
	case exists && found == nil:
		s.nameTaken.Do(func() {
			s.Log.Warn("an object gets no report where another tool's has its name; this is said once", "namespace", ref.Namespace, "report", ref.Name)
		})
		s.index.record(ref.Name, reports.Unknown, 0)
	case exists && found.Subject != subject && !found.Subject.Empty():
		// Some aggregated APIs show one object as a second kind, with the same UID. The two must not overwrite each other.
		s.index.record(ref.Name, found.Digest, found.Basis)
	case exists && found.Basis != 0 && believed != reports.Unknown && found.Digest != believed:
		s.index.record(ref.Name, found.Digest, found.Basis)
		return errOutdated
	case report.Digest != reports.Absent:
		err := s.Cluster.ApplyAs(ctx, ref, reports.Manager, body)
		s.Metrics.wrote("apply", err)
		return s.written(ref, report, err)
	case exists:
		return s.remove(ctx, found)
	default:
		s.index.record(ref.Name, reports.Absent, 0)
	}
	return nil
}

// find says whether a report exists, and returns it if it is ours. Other tools name theirs by UID too.
func (s *scanner) find(ctx context.Context, ref kube.Ref) (found *reports.Stored, exists bool, err error) {
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", ref.Name).String()}
	err = s.Cluster.Scan(ctx, kube.Ref{Resource: ref.Resource, Namespace: ref.Namespace}, options, true, func(item []byte) (err error) {
		exists = true
		found, err = reports.Read(item)
		return err
	})
	return found, exists, err
}

func (s *scanner) written(ref kube.Ref, report *reports.Report, err error) error {
	if err == nil {
		s.index.record(ref.Name, report.Digest, report.Basis)
		return nil
	}
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	// A request that failed may yet have taken effect.
	s.index.record(ref.Name, reports.Unknown, 0)
	return fmt.Errorf("cannot write %s: %w", describe(ref), err)
}

// remove does not delete a report that has been written since it was read.
func (s *scanner) remove(ctx context.Context, report *reports.Stored) error {
	ref := s.API.Ref(report.Namespace, report.Name)
	err := s.Cluster.Delete(ctx, ref, metav1.DeleteOptions{Preconditions: &report.Version})
	if apierrors.IsNotFound(err) {
		err = nil
	}
	s.Metrics.wrote("delete", err)
	if err == nil {
		s.index.record(ref.Name, reports.Absent, 0)
		return nil
	}
	s.index.record(ref.Name, reports.Unknown, 0)
	if apierrors.IsConflict(err) {
		return nil
	}
	return fmt.Errorf("cannot delete %s: %w", describe(ref), err)
}

func describe(ref kube.Ref) string {
	ref.Name = ""
	return cleanupplan.Listing{Ref: ref}.String()
}

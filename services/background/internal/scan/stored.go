package scan

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/background/internal/reports"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Metadata is small, so its pages can be long.
const reportPageSize = 500

// listReports lists the metadata of the stored reports. It learns their digests, and deletes those that are stale.
func (s *scanner) listReports(ctx context.Context) {
	s.round++
	s.loading.due, s.pruning.due = time.Time{}, time.Time{}
	var (
		failures failures
		err      error
	)
	for _, resource := range s.API.Resources() {
		err = cmp.Or(err, s.listReportsOf(ctx, resource, &failures))
	}
	if ctx.Err() != nil {
		return
	}
	if began := s.loading.finish(err); began {
		s.Log.Warn("no reports are written; trying again with back-off", "error", err)
	}
	if err != nil {
		return
	}
	s.violations.noteChange() // Others can edit and delete reports too.
	s.Metrics.reports.Set(float64(s.index.keepListed(s.round)))
	if began := s.pruning.finish(failures.err()); began {
		s.Log.Warn("stale reports remain; trying again with back-off", "error", failures.err())
	}
}

func (s *scanner) listReportsOf(ctx context.Context, resource schema.GroupVersionResource, failures *failures) error {
	if s.snapshot.APIs.Find(resource) == nil {
		return fmt.Errorf("the API server does not serve %s in %s: install the CRD, which `plimsoll crds` prints", resource.Resource, resource.GroupVersion())
	}
	defer s.wait()
	options := metav1.ListOptions{LabelSelector: reports.Selector, Limit: reportPageSize}
	err := s.Cluster.Scan(ctx, kube.Ref{Resource: resource}, options, true, func(item []byte) error {
		if s.breakIsDue() {
			if err := s.catchUp(ctx); err != nil {
				return err
			}
		}
		report, err := reports.Read(item)
		if report == nil {
			return err
		}
		was := s.index.update(report.Name, func(next *indexEntry) {
			// A basis that has changed without the content is known only here.
			if next.digest != report.Digest || next.basis == 0 {
				next.basis = report.Basis
			}
			next.digest, next.listed = report.Digest, s.round
		})
		s.wake(ctx, report.Subject).noteReport()
		if s.isStale(report.Subject, was.seen) && !failures.skips(report.Namespace) {
			s.start(func() {
				if s.Limiter.Wait(ctx) == nil {
					failures.note(report.Namespace, s.remove(ctx, report))
				}
			})
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("cannot list %s: %w", resource.GroupResource(), err)
	}
	return nil
}

// isStale is never true because data is missing: a resource that cannot be listed or discovered keeps its reports.
func (s *scanner) isStale(subject schema.GroupKind, seen round) bool {
	if t := s.targets[subject]; t != nil {
		return seen < t.complete
	}
	unknown := s.snapshot.APIs.Unknown(&policy.Target{Group: subject.Group, Version: "*"})
	return subject.Empty() || len(unknown) == 0
}

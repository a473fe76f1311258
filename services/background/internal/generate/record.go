package generate

import (
	"context"
	"slices"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// open brings the ledger up to this version of the rule, before the rule does anything.
func (s *session) open(ctx context.Context, r *rule) error {
	var record ledger.Rule
	stored := s.tracking.ledger.Rules[r.key]
	if stored != nil {
		record = *stored
	}
	r.catchUpCause = rechecked
	own := ledger.ObjectAt(r.entry.Ref(), r.entry.Object.UID)
	if stored == nil || record.Generation != r.entry.Generation || record.Policy.UID != own.UID {
		r.catchUpCause, record.Policy, record.Name, record.Generation, record.ExistingDone = edited, own, r.Name, r.entry.Generation, false
		record.Receipts, record.Retiring = r.Type == policy.MutateExisting, false
		if err := s.revise(ctx, r, &record, stored == nil); err != nil {
			return err
		}
		s.tracking.ledger.Rules[r.key] = &record
		if err := s.tracking.ledger.save(ctx); err != nil {
			return err
		}
		stored = &record
	}
	if stored.Naming != r.Effect.Naming && r.Effect.Naming != "" {
		if stored.Naming != "" {
			stored.Renames++
		}
		stored.Naming, s.tracking.ledger.unsaved = r.Effect.Naming, true
	}
	if err := s.openMemory(ctx, r, stored); err != nil {
		return err
	}
	r.record = stored
	if !r.synchronizes() {
		clear(r.generated)
		return nil
	}
	for _, resource := range stored.Resources {
		r.generated[s.tracking.watches.open(ctx, objectwatch.Spec{Resource: resource.Ref().Resource, Generated: true})] = true
	}
	s.addOwners(r, r.catchUpCause)
	return nil
}

// savedLedger is the ledger, and whether it has changes to write.
type savedLedger struct {
	*ledger.Ledger

	unsaved bool
	saves   *rate.Limiter
}

// save writes the ledger now, and remembers to try again if that fails.
func (l *savedLedger) save(ctx context.Context) error {
	err := l.Save(ctx)
	l.unsaved = err != nil
	return err
}

func (s *session) revise(ctx context.Context, r *rule, record *ledger.Rule, isNew bool) error {
	var live metav1.PartialObjectMetadata
	if err := s.api.Get(ctx, record.Policy.Ref(), &live); err != nil {
		return err
	}
	revision, err := s.api.revisionOfEdit(ctx, record.Policy, &live)
	if err != nil {
		return err
	}
	record.Edited = ledger.Mark{Second: lastWritten(&live, false), Revision: revision}
	if live.Generation == 1 {
		record.Edited.Second = live.CreationTimestamp.Unix()
	}
	record.Deletes = deletes(r.Effect)
	if record.Deletes {
		definition, err := s.api.crdUID(ctx, record.Policy)
		if err != nil {
			return err
		}
		record.Definition = definition
	}
	resources := s.writtenBy(r)
	if r.synchronizes() {
		for _, resource := range resources {
			addResource(record, resource)
		}
	}
	if !isNew {
		return nil
	}
	record.Start, record.Done = record.Edited, record.Edited
	return s.skipPredecessor(ctx, r, record, resources)
}

// writtenBy returns the resources that a rule is known to generate.
func (s *session) writtenBy(r *rule) (resources []schema.GroupVersionResource) {
	for _, reach := range r.Effect.Writes {
		if target := reach.Target(); r.Type == policy.Generate && target.IsWatchable() {
			for _, resource := range resourcesOf(s.rules.snapshot.APIs, &target) {
				resources = append(resources, resource.GroupVersionResource)
			}
		}
	}
	return resources
}

func addResource(record *ledger.Rule, resource schema.GroupVersionResource) {
	// The newest version stands for all, since an older one may be withdrawn.
	record.Resources = append(slices.DeleteFunc(slices.Clone(record.Resources), func(known ledger.Object) bool {
		return known.Ref().Resource.GroupResource() == resource.GroupResource()
	}), ledger.ObjectAt(kube.Ref{Resource: resource}, ""))
}

// skipPredecessor keeps a rule that is older than the ledger from doing again what Kyverno, or an earlier
// installation, has done. A synchronized rule needs no such care: it does the same however often it runs.
func (s *session) skipPredecessor(ctx context.Context, r *rule, record *ledger.Rule, resources []schema.GroupVersionResource) error {
	installed := markOf(objectwatch.VersionOf(s.tracking.ledger.Metadata()))
	if r.synchronizes() || record.Start.Second >= installed.Second {
		return nil
	}
	if r.Type == policy.MutateExisting {
		record.Done = installed
	}
	for _, resource := range resources {
		err := s.api.eachLabelled(ctx, kube.Ref{Resource: resource, Namespace: record.Policy.Namespace}, r.id, func(object metav1.Object) error {
			if mark := markOf(objectwatch.VersionOf(object)); mark.After(record.Done) {
				record.Done = mark
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func markOf(version *objectwatch.ObjectVersion) ledger.Mark {
	return ledger.Mark{Second: version.Created, Revision: version.Revision}
}

func markOfLastWrite(object metav1.Object) ledger.Mark {
	return ledger.Mark{Second: lastWritten(object, false), Revision: objectwatch.VersionOf(object).Revision}
}

// lastWritten returns the second at which an object itself, and not a subresource, was last written.
func lastWritten(object metav1.Object, byOthers bool) int64 {
	last := object.GetCreationTimestamp().Unix()
	for _, entry := range object.GetManagedFields() {
		if entry.Time != nil && entry.Subresource == "" && (!byOthers || !generated.IsOurs(entry)) {
			last = max(last, entry.Time.Unix())
		}
	}
	return last
}

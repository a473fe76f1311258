package generate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// ensure creates one object or, for a synchronized rule, brings it back in line.
func (g *generation) ensure(ctx context.Context, ref kube.Ref, asked policy.Generated) error {
	wanted, err := generated.Labelled(asked, g.rule.id, g.trigger.Object)
	if err != nil {
		return err
	}
	if resource := g.rules.snapshot.APIs.Find(ref.Resource); resource != nil && resource.Namespaced && ref.Namespace == "" {
		return fmt.Errorf("%s needs a namespace", describe(wanted))
	}
	record := g.recordFor(ref, asked)
	if source := record.Source; source != nil && source.Ref() == ref {
		// A rule that clones into every namespace also matches the source's own, and must not overwrite the source.
		return nil
	}
	unlock, err := g.api.lock(ctx, g.rule, ref)
	if err != nil {
		return err
	}
	defer unlock()
	wish := g.wishFor(wanted, record)
	if done, err := g.ensureUnread(ctx, ref, wanted, record, wish); done {
		return err
	}
	var createErr error
	if g.expectsAbsent(ref) {
		if createErr = g.create(ctx, ref, wanted, record, wish); createErr == nil {
			return nil
		}
	}
	live, err := g.readTarget(ctx, ref)
	switch {
	case err != nil:
		return err
	case live == nil && createErr != nil:
		return createErr
	case live == nil && g.rule.synchronizes() && (ref.Name == "" && g.hasAll || g.onlyVaries(ctx)):
		return nil
	case live == nil:
		return g.create(ctx, ref, wanted, record, wish)
	case !g.rule.synchronizes() && g.tracking.deleted.isAboutToDelete(live):
		// This rule acts only once, so it has to see whether the object stays.
		return errLater
	case g.rule.synchronizes() && live.GetDeletionTimestamp() != nil && g.tracking.watches.placeOf(g.rule, g.job.uid, ref) == nil:
		// It is not this trigger's, so its going would give the trigger no job.
		g.job.retry.Fail(firstRetry, longestRefusal)
		return errLater
	case !g.rule.synchronizes() || live.GetDeletionTimestamp() != nil:
		return nil
	}
	was := g.rule.signer.Record(ref, live)
	if old := g.jobOfReplacedTrigger(was); old != nil {
		// That job is less urgent, but has to delete the object first, or the new trigger would inherit what is in it.
		g.rule.queue.addIn(newLane, old.trigger, updated)
		return errLater
	}
	if !g.wasMadeJustAhead(live, wanted) {
		record.Borrowed, err = g.claim(ref, live, was)
	}
	if err != nil {
		return err
	}
	return g.repair(ctx, ref, live, wanted, record, was, wish)
}

// jobOfReplacedTrigger returns nil unless a record names an earlier trigger of the same name, whose job has yet to run.
func (g *generation) jobOfReplacedTrigger(was *generated.Record) *job {
	if was == nil || was.Trigger == nil || was.Trigger.UID == g.job.uid || sourceAt(was.Trigger.Ref()) != sourceAt(g.at) {
		return nil
	}
	for watch := range g.rule.triggers {
		if j := g.rule.queue.jobs[jobID{watch, was.Trigger.UID}]; j != nil && (j.tries == nil || j.problem == nil) {
			return j
		}
	}
	return nil
}

// wasMadeJustAhead reports whether someone created the very object that the rule was about to. It is adopted, since
// it would be the rule's had this service been a moment quicker.
func (g *generation) wasMadeJustAhead(live, wanted *unstructured.Unstructured) bool {
	const seconds = 5
	version, asked := objectwatch.VersionOf(live), markOfLastWrite(g.trigger)
	if g.rule.record.Edited.After(asked) {
		asked = g.rule.record.Edited
	}
	return version.Owner == nil && g.job.cause&(created|updated|edited) != 0 && !generated.IsBorrowed(live) &&
		markOf(version).After(asked) && version.Created-asked.Second <= seconds && generated.SameContent(live, wanted)
}

func (g *generation) recordFor(ref kube.Ref, asked policy.Generated) generated.Record {
	record := generated.Record{Listed: asked.Listed, Met: g.rule.Effect.Preconditions, Renames: g.rule.record.Renames}
	if g.at.Name != "" {
		record.Trigger = new(ledger.ObjectAt(g.at, g.job.uid))
	}
	if asked.Source != nil {
		source := unstructured.Unstructured{Object: asked.Source}
		record.Source = new(ledger.ObjectAt(kube.Ref{Resource: ref.Resource, Namespace: source.GetNamespace(), Name: source.GetName()}, ""))
	}
	return record
}

func (g *generation) create(ctx context.Context, ref kube.Ref, wanted *unstructured.Unstructured, record generated.Record, asked wish) error {
	if g.rule.synchronizes() && ref.Name != "" {
		wanted = g.rule.signer.Signed(ref, wanted, record)
	}
	if g.job.cause&(drifted|sourceChanged) != 0 {
		if err := g.confirmPolicyLately(ctx); err != nil {
			return err
		}
	}
	repeatable := ref.Name == "" && !g.rule.synchronizes() && wanted.GetGenerateName() != ""
	if repeatable {
		wanted.SetName(g.nameFor(wanted.GetGenerateName()))
	}
	stored, err := g.write(ctx, "create", ref, nil, func(ctx context.Context, into any) error {
		if g.rule.synchronizes() && g.rule.Effect.ServerSideApply && ref.Name != "" {
			// A creation ignores this resourceVersion and no object has it, so one that has appeared since is not overwritten.
			wanted.SetResourceVersion("1")
			return g.api.Patch(ctx, ref, types.ApplyPatchType, wanted.Object, into)
		}
		return g.api.Create(ctx, ref, wanted.Object, into)
	})
	switch {
	case apierrors.HasStatusCause(err, "NamespaceTerminating"), repeatable && apierrors.IsAlreadyExists(err):
		return nil
	case apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err):
		return errLater
	case err == nil:
		g.noteRepair()
		g.noteInLine(ref, stored, wanted, asked)
	}
	return err
}

// nameFor completes a generateName as the API server would, but in the same way if the job is repeated after a crash.
func (g *generation) nameFor(prefix string) string {
	const longestPrefix = 53
	occasion := g.job.trigger.request
	if occasion == "" {
		occasion = fmt.Sprint(objectwatch.VersionOf(g.trigger).Fingerprint, g.rule.policyVersion())
	}
	g.named++
	suffix := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d", g.rule.key, g.job.uid, occasion, g.named))
	return fmt.Sprintf("%.*s%.5x", longestPrefix, prefix, suffix)
}

// claim says whether the rule may write an object that exists, and whether that makes it only borrowed.
func (g *generation) claim(ref kube.Ref, live *unstructured.Unstructured, was *generated.Record) (borrowed bool, err error) {
	owner := generated.OwnerOf(live.GetLabels())
	switch {
	case was != nil && was.Trigger != nil && was.Trigger.UID != g.job.uid && g.job.cause&(created|updated) == 0 && g.isAlive(was.Trigger):
		// As in Kyverno, of two triggers that want one name, the one that changed last has it.
		g.job.retry.Fail(firstRetry, longestRetry)
		return false, errLater
	case was != nil:
		return was.Borrowed, nil
	case owner == nil && g.tracking.overwrite:
		// It may be ours with its labels removed, but nothing proves that, so it must never be deleted.
		return true, nil
	case owner == nil && slices.Contains(g.job.unlabelled, string(live.GetUID())):
		return generated.IsBorrowed(live), nil
	case owner == nil:
		return false, &problem{reasonConflict, describe(live) + " exists and was not generated, so it is left alone; delete it to have it generated"}
	case slices.ContainsFunc(g.rules.byID[owner.RuleID], func(other *rule) bool {
		// The labels of CEL policies with one name are the same, so only the record tells them apart.
		return other.Type == policy.Generate && other.covers(ref.Namespace) && (other.id != g.rule.id || other.signer.Record(ref, live) != nil)
	}):
		return false, &problem{reasonConflict, fmt.Sprintf("%s %q belongs to the policy %s", ref.Resource.Resource, ref.Name, owner.Policy)}
	}
	// Its labels say that it was generated, and the rule asks for this very object: it is adopted.
	return generated.IsBorrowed(live), nil
}

func (g *generation) isAlive(trigger *ledger.Object) bool {
	for watch := range g.rule.triggers {
		if watch.Shows(storeclient.Key{Namespace: trigger.Namespace, Name: trigger.Name}, trigger.UID) {
			return true
		}
	}
	return false
}

func (g *generation) repair(ctx context.Context, ref kube.Ref, live, wanted *unstructured.Unstructured, record generated.Record, was *generated.Record, asked wish) error {
	wanted = g.rule.signer.AsRecorded(wanted, was)
	applies := g.rule.Effect.ServerSideApply
	isInLine := generated.Holds(live, wanted) && (applies || !generated.Extended(live, wanted))
	onlyRecordDiffers := isInLine && was != nil && was.Content == g.rule.signer.Content(wanted)
	wanted = g.rule.signer.Signed(ref, wanted, record)
	if isInLine && generated.Holds(live, wanted) {
		g.noteInLine(ref, live, wanted, asked)
		return nil
	}
	if was != nil && !generated.Edited(live) {
		otherSource := was.Source != nil && record.Source != nil && *was.Source != *record.Source
		if otherSource && g.job.cause&^(rechecked|edited) == 0 && !g.clonesFollowEdit() || g.onlyVaries(ctx) {
			// The clone of a ClusterPolicy does not follow its rule to another source.
			return nil
		}
	}
	if err := g.confirmPolicyLately(ctx); err != nil {
		return err
	}
	before, next, isWhole := objectwatch.VersionOf(live), wanted, true
	switch {
	case was == nil && !record.Borrowed && g.job.cause&^(rechecked|edited) == 0 && g.isVarying(ctx):
		// Adopting an object must not replace a random value in it, such as a password.
		next, isWhole = generated.Marked(live, wanted), false
	case onlyRecordDiffers && !applies:
		// What the cluster has added stays, such as the replicas that an autoscaler has set.
		next = generated.Marked(live, wanted)
	case !applies:
		next = generated.Replaced(live, wanted)
	}
	update := g.update
	if !isWhole {
		update, applies = g.replace, false
	}
	stored, err := update(ctx, ref, before, live.GetResourceVersion(), next)
	if apierrors.IsInvalid(err) && !applies {
		if generated.Holds(live, wanted) {
			return nil
		}
		stored, err = g.replace(ctx, ref, before, live.GetResourceVersion(), generated.Overlaid(live, wanted))
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errLater
	}
	g.noteRepair()
	if err == nil && isWhole {
		g.noteInLine(ref, stored, wanted, asked)
	}
	return err
}

// update writes an object in the way that the rule asks for, on condition that it still has a resourceVersion.
func (g *generation) update(ctx context.Context, ref kube.Ref, before *objectwatch.ObjectVersion, version string, next *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if !g.rule.Effect.ServerSideApply {
		return g.replace(ctx, ref, before, version, next)
	}
	next.SetResourceVersion(version)
	return g.write(ctx, "update", ref, before, func(ctx context.Context, into any) error {
		return g.api.Patch(ctx, ref, types.ApplyPatchType, next.Object, into)
	})
}

func (g *generation) replace(ctx context.Context, ref kube.Ref, before *objectwatch.ObjectVersion, version string, next *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	next.SetResourceVersion(version)
	return g.write(ctx, "update", ref, before, func(ctx context.Context, into any) error { return g.api.Update(ctx, ref, next.Object, into) })
}

package generate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// generatedObject is an object with a record that proves that the rule generated it.
type generatedObject struct {
	metav1.Object
	*generated.Record
	ref kube.Ref
}

// owned returns where the objects are whose labels name the job's rule and trigger.
func (g *generation) owned() []location { return g.tracking.watches.ownedBy(g.rule, g.job.uid) }

// eachOwned reads the objects that were generated for the job's trigger, other than those to keep. It skips an object
// that has the labels but no valid record, and returns the name of one such.
func (g *generation) eachOwned(ctx context.Context, keep []kube.Ref, each func(*generatedObject) error) (unsigned string, _ error) {
	if !g.rule.synchronizes() {
		return "", nil
	}
	kept := make(map[source]bool, len(keep))
	for _, ref := range keep {
		kept[source{ref.Resource.GroupResource(), storeclient.Key{Namespace: ref.Namespace, Name: ref.Name}}] = true
	}
	for _, p := range g.owned() {
		if kept[source{p.watch.Resource.GroupResource(), p.Key}] {
			continue
		}
		isSigned, err := g.visitOwned(ctx, p.ref(), each)
		if err != nil {
			return "", err
		}
		if !isSigned {
			unsigned = nameOf(p.ref())
		}
	}
	return unsigned, nil
}

// visitOwned returns false for an object that exists and has no valid record.
func (g *generation) visitOwned(ctx context.Context, ref kube.Ref, each func(*generatedObject) error) (isSigned bool, _ error) {
	unlock, err := g.api.lock(ctx, g.rule, ref)
	if err != nil {
		return false, err
	}
	defer unlock()
	live, err := g.api.get(ctx, ref)
	if live == nil {
		return true, err
	}
	record := g.rule.signer.Record(ref, live)
	if record != nil && record.Trigger != nil && record.Trigger.UID == g.job.uid {
		err = each(&generatedObject{live, record, ref})
	}
	return record != nil, err
}

// recordedTrigger says where a trigger that no watch has is, if its request or any of its objects knows.
func (g *generation) recordedTrigger(ctx context.Context) (at kube.Ref, err error) {
	if known := g.tracking.memory.recall(g.rule, g.job.uid); known != nil {
		at = known.Trigger.Ref()
	}
	_, err = g.eachOwned(ctx, nil, func(object *generatedObject) error {
		at = object.Trigger.Ref()
		return nil
	})
	if versions := g.rules.snapshot.APIs.Versions(at.Resource.Group, at.Resource.Resource); len(versions) > 0 && !slices.Contains(versions, at.Resource.Version) {
		at.Resource.Version, g.otherVersion = versions[0], true
	}
	return at, err
}

// prune deletes the trigger's objects that are not to be kept and for which shouldDelete is true.
func (g *generation) prune(ctx context.Context, keep []kube.Ref, shouldDelete func(*generatedObject) bool) error {
	_, err := g.eachOwned(ctx, keep, func(object *generatedObject) error {
		if !shouldDelete(object) {
			return nil
		}
		if g.reads.areSecondHand {
			// A deletion rests only on what the job has read for itself, as its next try will.
			return errLater
		}
		if err := cmp.Or(g.confirmPolicy(ctx), ctx.Err(), g.mayWrite(), g.checkReads()); err != nil {
			return err
		}
		return g.api.remove(g.term, g.rule.key, g.attempt, object)
	})
	return err
}

// pruneUnwanted deals with the objects of a trigger that still exists. A clone whose source is gone always goes. The
// others go only if the rule has decided against them, on complete data.
func (g *generation) pruneUnwanted(ctx context.Context, wanted []kube.Ref, decided bool) error {
	var readErr error
	err := g.prune(ctx, wanted, func(object *generatedObject) bool {
		outlivesEdit := g.rule.Effect.Orphan || object.Source != nil && (len(wanted) == 0 || !g.clonesFollowEdit())
		hasOldName := g.request != nil && object.Renames != g.rule.record.Renames
		if decided && !g.evaluation.incomplete && !hasOldName && (!outlivesEdit || !g.ruleMayBeWhy(object)) {
			return true
		}
		if object.Source == nil {
			return false
		}
		source, err := g.api.get(ctx, object.Source.Ref())
		readErr = errors.Join(readErr, err)
		return source == nil && err == nil
	})
	return errors.Join(err, readErr)
}

// ruleMayBeWhy reports whether an object may be unwanted only because its policy was edited.
func (g *generation) ruleMayBeWhy(object *generatedObject) bool {
	edit := g.rule.record.Edited
	return g.job.cause&updated == 0 && !markOfLastWrite(g.trigger).After(edit) && !markOf(objectwatch.VersionOf(object)).After(edit)
}

// clonesFollowEdit reports whether the job is for an edit of a GeneratingPolicy, which replaces clones as it does other objects.
func (g *generation) clonesFollowEdit() bool { return g.rule.isCEL() && g.job.cause&edited != 0 }

// pruneLapsed deletes the objects of a trigger that has stopped meeting the preconditions. An object stays if its
// trigger never met these, as when they were added later.
func (g *generation) pruneLapsed(ctx context.Context) error {
	err := g.prune(ctx, nil, func(object *generatedObject) bool {
		return !g.evaluation.incomplete && object.Met == g.rule.Effect.Preconditions
	})
	return cmp.Or(err, g.pruneUnwanted(ctx, nil, false))
}

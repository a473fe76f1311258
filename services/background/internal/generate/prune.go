package generate

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// generatedObject is an object with a record that proves the rule's making of it.
type generatedObject struct {
	metav1.Object
	*generated.Record
	ref kube.Ref
}

// eachOwned reads the objects that the job's trigger has, other than those to keep.
func (g *generation) eachOwned(ctx context.Context, keep []kube.Ref, each func(*generatedObject) error) error {
	if !g.rule.synchronizes() {
		return nil
	}
	kept := make(map[source]bool, len(keep))
	for _, ref := range keep {
		kept[source{ref.Resource.GroupResource(), storeclient.Key{Namespace: ref.Namespace, Name: ref.Name}}] = true
	}
	for _, p := range g.tracking.watches.ownedBy(g.rule, g.job.uid) {
		if kept[source{p.feed.Resource.GroupResource(), p.Key}] {
			continue
		}
		live, err := g.api.get(ctx, p.ref())
		if err != nil {
			return err
		}
		if live == nil {
			continue
		}
		if record := g.rule.signer.Record(p.ref(), live); record != nil && record.Trigger != nil && record.Trigger.UID == g.job.uid {
			if err := each(&generatedObject{live, record, p.ref()}); err != nil {
				return err
			}
		}
	}
	return nil
}

// recordedTrigger says where a trigger that no feed has is, if its request or any of its objects knows.
func (g *generation) recordedTrigger(ctx context.Context) (at kube.Ref, err error) {
	if known := g.tracking.memory.recall(g.rule, g.job.uid); known != nil {
		at = known.Trigger.Ref()
	}
	err = g.eachOwned(ctx, nil, func(object *generatedObject) error {
		at = object.Trigger.Ref()
		return nil
	})
	if versions := g.rules.snapshot.APIs.Versions(at.Resource.Group, at.Resource.Resource); len(versions) > 0 && !slices.Contains(versions, at.Resource.Version) {
		at.Resource.Version, g.otherVersion = versions[0], true
	}
	return at, err
}

// prune deletes the trigger's objects that are not to be kept and that goes agrees to.
func (g *generation) prune(ctx context.Context, keep []kube.Ref, goes func(*generatedObject) bool) error {
	return g.eachOwned(ctx, keep, func(object *generatedObject) error {
		if !goes(object) {
			return nil
		}
		if err := g.mayWrite(); err != nil {
			return err
		}
		return g.api.remove(ctx, g.rule.key, object)
	})
}

// pruneUnwanted deals with the objects of a trigger that still exists. A clone whose source is gone always goes. The
// others go only if the rule has decided against them, on complete data.
func (g *generation) pruneUnwanted(ctx context.Context, wanted []kube.Ref, decided bool) error {
	var unread error
	err := g.prune(ctx, wanted, func(object *generatedObject) bool {
		outlivesRule := object.Source != nil || g.rule.Effect.Orphan
		if decided && !g.evaluation.incomplete && (!outlivesRule || !g.ruleMayBeWhy(object)) {
			return true
		}
		if object.Source == nil {
			return false
		}
		source, err := g.api.get(ctx, object.Source.Ref())
		unread = errors.Join(unread, err)
		return source == nil && err == nil
	})
	return errors.Join(err, unread)
}

// ruleMayBeWhy reports whether an object may be unwanted only because its policy was edited.
func (g *generation) ruleMayBeWhy(object *generatedObject) bool {
	edit := g.rule.record.Edited
	changed := ledger.Mark{Second: touched(g.trigger, false), Revision: objectwatch.VersionOf(g.trigger).Revision}
	return g.job.cause&updated == 0 && !changed.After(edit) && !markOf(objectwatch.VersionOf(object)).After(edit)
}

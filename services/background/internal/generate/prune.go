package generate

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
func (a *attempt) eachOwned(ctx context.Context, keep []kube.Ref, each func(*generatedObject) error) error {
	if !a.rule.synchronizes() {
		return nil
	}
	kept := make(map[source]bool, len(keep))
	for _, ref := range keep {
		kept[source{ref.Resource.GroupResource(), storeclient.Key{Namespace: ref.Namespace, Name: ref.Name}}] = true
	}
	for _, p := range a.ownedBy(a.rule, a.job.uid) {
		if kept[source{p.feed.Resource.GroupResource(), p.Key}] {
			continue
		}
		live, err := a.get(ctx, p.ref())
		if err != nil {
			return err
		}
		if live == nil {
			continue
		}
		if record := a.rule.notary.Record(p.ref(), live); record != nil && record.Trigger != nil && record.Trigger.UID == a.job.uid {
			if err := each(&generatedObject{live, record, p.ref()}); err != nil {
				return err
			}
		}
	}
	return nil
}

// recordedTrigger says where a trigger that no feed has is, if its request or any of its objects knows.
func (a *attempt) recordedTrigger(ctx context.Context) (at kube.Ref, err error) {
	if known := a.memory.recall(a.rule, a.job.uid); known != nil {
		at = known.Trigger.Ref()
	}
	err = a.eachOwned(ctx, nil, func(object *generatedObject) error {
		at = object.Trigger.Ref()
		return nil
	})
	if versions := a.snapshot.APIs.Versions(at.Resource.Group, at.Resource.Resource); len(versions) > 0 && !slices.Contains(versions, at.Resource.Version) {
		at.Resource.Version, a.otherVersion = versions[0], true
	}
	return at, err
}

// prune deletes the trigger's objects that are not to be kept and that goes agrees to.
func (a *attempt) prune(ctx context.Context, keep []kube.Ref, goes func(*generatedObject) bool) error {
	return a.eachOwned(ctx, keep, func(object *generatedObject) error {
		if !goes(object) {
			return nil
		}
		if err := a.mayWrite(); err != nil {
			return err
		}
		return a.remove(ctx, a.rule.key, object)
	})
}

// pruneUnwanted deals with the objects of a trigger that still exists. A clone whose source is gone always goes. The
// others go only if the rule has decided against them, on complete data.
func (g *generation) pruneUnwanted(ctx context.Context, wanted []kube.Ref, decided bool) error {
	var unread error
	err := g.prune(ctx, wanted, func(object *generatedObject) bool {
		outlivesRule := object.Source != nil || g.rule.Effect.Orphan
		if decided && !g.world.incomplete && (!outlivesRule || !g.ruleMayBeWhy(object)) {
			return true
		}
		if object.Source == nil {
			return false
		}
		source, err := g.get(ctx, object.Source.Ref())
		unread = errors.Join(unread, err)
		return source == nil && err == nil
	})
	return errors.Join(err, unread)
}

// ruleMayBeWhy reports whether an object may be unwanted only because its policy was edited.
func (g *generation) ruleMayBeWhy(object *generatedObject) bool {
	edit := g.rule.record.Edited
	changed := ledger.Mark{Second: touched(g.trigger, false), Revision: objectwatch.StampOf(g.trigger).Revision}
	return g.job.cause&updated == 0 && !changed.After(edit) && !markOf(objectwatch.StampOf(object)).After(edit)
}

// remove deletes the very version whose record was checked.
func (s *session) remove(ctx context.Context, rule string, object *generatedObject) error {
	if err := s.mayWrite(); err != nil || object.Borrowed || object.GetDeletionTimestamp() != nil {
		return err
	}
	err := s.Cluster.Delete(ctx, object.ref, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsConflict(err):
		return errLater
	case err == nil:
		s.requests.noteOwn(string(object.GetUID()), objectwatch.StampOf(object))
		s.metrics.writes.WithLabelValues("delete").Inc()
		s.Log.Info("deleted an object", "resource", object.ref.Resource.GroupResource().String(), "namespace", object.ref.Namespace, "name", object.ref.Name, "rule", rule)
	}
	return err
}

package generate

import (
	"context"
	"fmt"
	"hash/maphash"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// A generated object is not read if a job has already brought this very version of it in line, or if it is most likely
// absent. Every write is conditional, so a wrong guess costs a request and nothing else. None of this is stored.

// absentStreak is how many of a rule's objects in a row have to be absent before the next is created without a read.
const absentStreak = 4

// wish is a digest of what a rule asks of one object. frame covers all that is not the object's content.
type wish struct{ content, frame uint64 }

// inLine says that one version of an object meets a wish.
type inLine struct {
	wish
	revision uint64
	// isPlain is set if nothing in the object is anyone else's, so that it can be replaced unseen.
	isPlain bool
}

func (g *generation) wishFor(wanted *unstructured.Unstructured, record generated.Record) wish {
	if !g.rule.synchronizes() {
		return wish{}
	}
	frame := fmt.Sprint(g.rule.key, g.rule.Effect.ServerSideApply, g.rule.signer.Proof(kube.Ref{}, record))
	seed := g.tracking.watches.seed
	return wish{maphash.String(seed, g.rule.signer.Content(wanted)), maphash.String(seed, frame)}
}

// noteInLine is told of a version that the job has found in line with the rule, or has written.
func (g *generation) noteInLine(ref kube.Ref, stored, signed *unstructured.Unstructured, asked wish) {
	if place := g.tracking.watches.placeOf(g.rule, g.job.uid, ref); place != nil && !generated.IsBorrowed(signed) {
		place.inLine = inLine{asked, revisionOf(stored), generated.IsPlain(stored, signed)}
	}
}

// ensureUnread brings an object in line without reading it, and reports whether it could.
func (g *generation) ensureUnread(ctx context.Context, ref kube.Ref, wanted *unstructured.Unstructured, record generated.Record, asked wish) (done bool, err error) {
	place := g.tracking.watches.placeOf(g.rule, g.job.uid, ref)
	if !g.rule.synchronizes() || g.job.mustRead || place == nil || !place.watch.Status().Fresh() {
		return false, nil
	}
	known, shown := place.inLine, place.watch.Objects[place.Key]
	switch {
	case known.revision == 0 || shown == nil || shown.Revision != known.revision:
		return false, nil
	case known.wish == asked:
		return true, nil
	case !known.isPlain || known.frame != asked.frame || g.job.cause&(sourceChanged|edited) == 0:
		return false, nil
	}
	if err := g.confirmPolicyLately(ctx); err != nil {
		return true, err
	}
	signed, bare := g.rule.signer.Signed(ref, wanted, record), &unstructured.Unstructured{}
	bare.SetNamespace(ref.Namespace)
	bare.SetName(ref.Name)
	bare.SetUID(types.UID(shown.UID))
	bare.SetResourceVersion(strconv.FormatUint(shown.Revision, 10))
	next := signed
	if !g.rule.Effect.ServerSideApply {
		next = generated.Replaced(bare, signed)
	}
	stored, err := g.update(ctx, ref, shown, bare.GetResourceVersion(), next)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
		g.reads.latest = g.rule.queue.tick()
		return false, nil
	}
	if err == nil {
		g.noteRepair()
		g.noteInLine(ref, stored, signed, asked)
	}
	return true, err
}

// shown returns the version of a generated object that the rule's watches have, or nil.
func (g *generation) shown(ref kube.Ref) *objectwatch.ObjectVersion {
	for watch := range g.rule.generated {
		if watch.Resource.GroupResource() == ref.Resource.GroupResource() {
			return watch.Objects[sourceAt(ref).Key]
		}
	}
	return nil
}

func (g *generation) expectsAbsent(ref kube.Ref) bool {
	return g.rule.absent >= absentStreak && ref.Name != "" && !g.job.mustRead && g.job.problem == nil && g.shown(ref) == nil &&
		g.job.cause&(created|existing|edited|sourceChanged) != 0 && g.job.cause&drifted == 0
}

// readTarget returns nil for an object that does not exist, or has no name yet.
func (g *generation) readTarget(ctx context.Context, ref kube.Ref) (*unstructured.Unstructured, error) {
	if ref.Name == "" {
		return nil, nil
	}
	live, err := g.api.get(ctx, ref)
	if err != nil {
		return nil, err
	}
	if shown := g.shown(ref); (shown == nil) != (live == nil) || live != nil && shown.Revision != revisionOf(live) {
		// Someone may have changed it just now, and the policy just before.
		g.reads.latest = g.rule.queue.tick()
	}
	g.rule.absent++
	if live != nil {
		g.rule.absent = 0
	}
	return live, nil
}

package impact

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/installed"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/owners"
)

// judgeObjects creates again, and updates, each object other than a Pod that the affected policies match.
func (r *runner) judgeObjects(ctx context.Context) {
	for _, info := range r.change.affected {
		for _, version := range objectscan.Unanswered(objectscan.WriteTargets(info), r.apis) {
			r.gap(fmt.Errorf("the API %s does not answer", version))
		}
	}
	var unlisted []string
	for _, resource := range objectscan.Plan(r.change.affected, r.apis, objectscan.WriteTargets) {
		if resource.GroupResource() == (schema.GroupResource{Resource: "pods"}) || !r.change.hasNative && r.installation.Spares(resource) {
			continue
		}
		for _, listing := range resource.ListingsIn(r.Namespaces) {
			for _, version := range append([]string{resource.Version}, resource.OtherVersions...) {
				listing.Resource.Version = version
				err := listing.Each(ctx, r.Cluster, false, func(object *cleanupplan.Candidate) error {
					r.judgeObject(ctx, object)
					return ctx.Err()
				})
				if apierrors.IsForbidden(err) {
					unlisted = append(unlisted, listing.String())
				} else if err != nil {
					r.gap(fmt.Errorf("cannot list %s: %w", listing, err))
				}
			}
		}
	}
	if len(unlisted) > 0 {
		r.gap(fmt.Errorf("the policies match what you may not list: %s", firstOf(unlisted)))
	}
}

func (r *runner) judgeObject(ctx context.Context, object *cleanupplan.Candidate) {
	link := owners.LinkOf(object)
	if object.GetDeletionTimestamp() != nil || hasEnded(object) || isPartOfRollout(link) || r.isOutOfReach(link.Namespace) {
		return
	}
	create := *object.Request()
	create.UID, create.User, create.RequestKind, create.RequestResource = newUID, authorOf(object), create.Kind, create.Resource
	update := create
	update.Operation, update.OldObject = policy.Update, object.Object
	create.Object = asCreated(&object.Unstructured).Object
	judged := r.compare(func(a *attempt) {
		a.send(ctx, step{request: update, mutated: true})
		a.send(ctx, step{request: create, mutated: true})
	})
	if len(judged.after.refusals) > 0 {
		r.record(ctx, r.objects, r.owners.Top(ctx, link), part{link.Ref, false, judged})
	}
}

// isPartOfRollout is true of what a controller has made from a template. The next one is judged in its place.
func isPartOfRollout(link owners.Link) bool {
	isMade := slices.Contains([]string{"ReplicaSet.apps", "ControllerRevision.apps", "Job.batch", replicationController}, link.GroupKind().String())
	return isMade && link.Controller != nil
}

// authorOf tells what Kubernetes writes itself from the rest, because exemptions and policies do.
func authorOf(object *cleanupplan.Candidate) policy.User {
	all := managers(&object.Unstructured)
	isOnlyBy := func(name string) bool {
		return len(all) > 0 && !slices.ContainsFunc(all, func(m any) bool { return jsonvalue.String(m, "manager") != name })
	}
	switch {
	case isOnlyBy("kube-controller-manager"):
		return controllerOf(object.GetKind())
	case isOnlyBy("kube-apiserver"):
		return policy.User{Username: "system:apiserver", Groups: []string{"system:authenticated", "system:masters"}}
	}
	return installed.OrdinaryUser()
}

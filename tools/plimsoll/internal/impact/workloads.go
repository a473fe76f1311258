package impact

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/installed"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/owners"
)

// controller is a stored object of one of controllerKinds.
type controller struct {
	owners.Link
	// root is the controller whose template the next Pods come from: itself, or its Deployment or CronJob.
	root *controller
	// object is kept as JSON, which is several times smaller. It is nil if no Pod will need it.
	object []byte
	// pending marks a root that will make Pods, and has not been judged.
	pending bool
}

type controllers map[types.UID]*controller

// judgeWorkloads judges a controller when its first Pod goes by, and the controllers that have none at the end.
func (r *runner) judgeWorkloads(ctx context.Context) {
	all := controllers{}
	for _, kind := range controllerKinds() {
		r.each(ctx, kind, func(object *cleanupplan.Candidate) error {
			r.owners.Add(owners.LinkOf(object))
			err := all.add(object)
			r.templates[object.GetUID()] = all[object.GetUID()].root.pending
			return err
		})
	}
	r.each(ctx, corev1.SchemeGroupVersion.WithKind("Pod"), func(pod *cleanupplan.Candidate) error {
		link := owners.LinkOf(pod)
		var maker *controller
		if link.Controller != nil {
			maker = all[link.Controller.UID]
		}
		switch {
		case owners.IsMirrorPod(pod), pod.GetDeletionTimestamp() != nil:
			// A kubelet runs its static Pods whatever admission says.
		case maker == nil && !hasEnded(pod):
			r.judgePod(ctx, pod)
		case maker != nil && maker.root.pending && maker.object != nil:
			r.judgeController(ctx, maker.root, &sample{pod: &pod.Unstructured, maker: decode(maker.object)})
		}
		return ctx.Err()
	})
	for _, c := range slices.SortedFunc(maps.Values(all), func(a, b *controller) int { return owners.Compare(a.Ref, b.Ref) }) {
		if c.pending && ctx.Err() == nil {
			r.judgeController(ctx, c, nil)
		}
	}
}

// each visits the objects of a namespaced kind.
func (r *runner) each(ctx context.Context, kind schema.GroupVersionKind, visit func(*cleanupplan.Candidate) error) {
	namespaces := r.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		listing := cleanupplan.Listing{Ref: kube.Ref{Resource: resourceOf(kind), Namespace: namespace}, Kind: kind.Kind}
		if err := listing.Each(ctx, r.Cluster, false, visit); err != nil {
			r.gap(fmt.Errorf("cannot list %s: %w", listing, err))
		}
	}
}

func (all controllers) add(object *cleanupplan.Candidate) (err error) {
	c := &controller{Link: owners.LinkOf(object)}
	c.root, all[c.UID] = c, c
	if owner := c.Controller; owner != nil && all[owner.UID] != nil && all[owner.UID].Kind == makerOf(c.Kind) {
		c.root = all[owner.UID]
	}
	isOldRevision := (c.Kind == replicaSet || c.Kind == replicationController) && c.Controller != nil && isScaledToZero(object.Object)
	if isOldRevision || object.GetDeletionTimestamp() != nil || c.root == c && hasEnded(object) {
		return nil
	}
	object.SetManagedFields(nil)
	c.pending = c.root == c
	c.object, err = json.Marshal(object.Object)
	return err
}

// makerOf returns the kind whose template a controller of this kind may be a copy of.
func makerOf(kind string) string {
	return map[string]string{replicaSet: deployment, job: cronJob}[kind]
}

func isScaledToZero(controller map[string]any) bool {
	return jsonvalue.Get(controller, "spec", "replicas") == int64(0)
}

// hasEnded reports whether a Pod or a Job has finished, so that nothing will replace it.
func hasEnded(object *cleanupplan.Candidate) bool {
	switch object.GroupVersionKind().GroupKind() {
	case schema.GroupKind{Kind: "Pod"}:
		phase := corev1.PodPhase(jsonvalue.String(object.Object, "status", "phase"))
		return phase == corev1.PodSucceeded || phase == corev1.PodFailed
	case schema.GroupKind{Group: batchv1.GroupName, Kind: job}:
		return slices.ContainsFunc(jsonvalue.List(object.Object, "status", "conditions"), func(condition any) bool {
			name := batchv1.JobConditionType(jsonvalue.String(condition, "type"))
			return (name == batchv1.JobComplete || name == batchv1.JobFailed) && jsonvalue.String(condition, "status") == "True"
		})
	}
	return false
}

func (r *runner) judgeController(ctx context.Context, c *controller, seen *sample) {
	stored := decode(c.object)
	c.pending, c.object = false, nil
	top := r.owners.Top(ctx, c.Link)
	if r.isOutOfReach(c.Namespace) {
		r.count(top, false)
		return
	}
	template := jsonvalue.Object(stored.Object, "spec", "template")
	if c.Kind == cronJob {
		template = jsonvalue.Object(stored.Object, "spec", "jobTemplate", "spec", "template")
	}
	if r.mayInject(ctx, c.Namespace, jsonvalue.LabelsOf(template)) && (seen == nil || !r.learnInjection(ctx, seen)) {
		r.unsampled = append(r.unsampled, c.String())
	}
	judged := r.compare(func(a *attempt) { a.rollOut(ctx, stored, seen) })
	r.count(top, judged.after.intercepted)
	isIdle := isScaledToZero(stored.Object) || jsonvalue.Get(stored.Object, "spec", "suspend") == true
	r.record(ctx, r.workloads, top, part{c.Ref, isIdle, judged})
}

// judgePod judges a Pod whose template is not known, because it is bare or an operator's, by creating it again.
func (r *runner) judgePod(ctx context.Context, pod *cleanupplan.Candidate) {
	link := owners.LinkOf(pod)
	top := r.owners.Top(ctx, link)
	if r.isOutOfReach(link.Namespace) {
		r.count(top, false)
		return
	}
	seen, user := &sample{pod: &pod.Unstructured}, installed.OrdinaryUser()
	complete := func(object map[string]any) map[string]any {
		return r.apiServer.completePod(ctx, object, seen.tokenVolume())
	}
	again := complete(asCreated(seen.pod).Object)
	judged := r.compare(func(a *attempt) {
		a.send(ctx, step{request: requestFor(user, again, nil), mutated: true, complete: complete})
		a.send(ctx, step{request: requestFor(user, nil, pod.Object)})
	})
	r.count(top, judged.after.intercepted)
	r.record(ctx, r.workloads, top, part{link.Ref, false, judged})
}

// isOutOfReach saves the reads, and the rights, that judging a workload takes.
func (r *runner) isOutOfReach(namespace string) bool {
	return !r.change.hasNative && slices.Contains(r.installation.ExemptNamespaces, namespace)
}

func (r *runner) count(top owners.Ref, intercepted bool) {
	if r.counted[top] {
		return
	}
	// A bare Pod comes only once.
	if top.Kind != "Pod" {
		r.counted[top] = true
	}
	r.cluster.Workloads++
	if !intercepted {
		r.cluster.NotIntercepted++
	}
}

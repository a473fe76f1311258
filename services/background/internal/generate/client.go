package generate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/kube/history"
)

// maxOwnWrites is how many of the service's writes are remembered at least.
const maxOwnWrites = 2048

// apiClient reads and writes the cluster for the rules, so that each write is checked, counted and remembered as ours.
type apiClient struct {
	// Cluster gives up the turn while it waits. direct is for a caller that does not have the turn.
	Cluster
	direct Cluster
	turn   turn

	targets  targetLocks
	inFlight *writesInFlight

	log    *slog.Logger
	writes *prometheus.CounterVec
	own    *ownWrites
	// mayWrite returns errPaused unless this replica leads and its policies are fresh.
	mayWrite func() error
	// ended is told of each write once it has been answered.
	ended func(*write)
}

// get returns nil only if the API server says that this very object does not exist.
func (c *apiClient) get(ctx context.Context, ref kube.Ref) (*unstructured.Unstructured, error) {
	object, err := history.Current(ctx, c, ref)
	if object == nil {
		return nil, err
	}
	return &unstructured.Unstructured{Object: object}, nil
}

// eachLabelled visits the metadata of the objects whose labels name a rule.
func (c *apiClient) eachLabelled(ctx context.Context, list kube.Ref, id generated.RuleID, visit func(metav1.Object) error) error {
	err := c.Scan(ctx, list, metav1.ListOptions{LabelSelector: id.Selector()}, true, func(item []byte) error {
		var object metav1.PartialObjectMetadata
		if err := json.Unmarshal(item, &object); err != nil {
			return fmt.Errorf("reading %s: %w", list.Resource.Resource, err)
		}
		if owner := generated.OwnerOf(object.Labels); owner == nil || owner.RuleID != id {
			return nil
		}
		return visit(&object)
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// remove deletes an object only if it is still the version whose record was checked.
func (c *apiClient) remove(ctx context.Context, rule string, by *attempt, object *generatedObject) error {
	if err := c.mayWrite(); err != nil || object.Borrowed || object.GetDeletionTimestamp() != nil {
		return err
	}
	defer c.ended(c.inFlight.begin(object.ref, by, nil))
	err := c.Delete(ctx, object.ref, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsConflict(err):
		return errLater
	case err == nil:
		c.own.note(string(object.GetUID()), objectwatch.VersionOf(object))
		c.writes.WithLabelValues("delete").Inc()
		c.log.Info("deleted an object", "resource", object.ref.Resource.GroupResource().String(), "namespace", object.ref.Namespace, "name", object.ref.Name, "rule", rule)
	}
	return err
}

// crdUID returns the UID of the CRD of a policy's kind, or "" if that is gone or going.
func (c *apiClient) crdUID(ctx context.Context, policy ledger.Object) (string, error) {
	var crd metav1.PartialObjectMetadata
	err := c.Get(ctx, kube.Ref{
		Resource: schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		Name:     policy.Resource + "." + policy.Group,
	}, &crd)
	if apierrors.IsNotFound(err) || crd.DeletionTimestamp != nil {
		return "", nil
	}
	return string(crd.UID), err
}

// policyAt returns nil if the policy did not exist at a revision, or another had its name.
func (c *apiClient) policyAt(ctx context.Context, which ledger.Object, revision uint64) (*unstructured.Unstructured, error) {
	object, err := history.At(ctx, c, which.Ref(), revision)
	if version := (&unstructured.Unstructured{Object: object}); err == nil && string(version.GetUID()) == which.UID {
		return version, nil
	}
	return nil, err
}

// revisionOfEdit returns the revision at which a policy got its present generation. Status is written soon after, and
// a trigger from between the two writes must not count as older than the policy.
func (c *apiClient) revisionOfEdit(ctx context.Context, which ledger.Object, live metav1.Object) (uint64, error) {
	revision := objectwatch.VersionOf(live).Revision
	if !slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" }) {
		return revision, nil
	}
	for range maxStatusWrites {
		earlier, err := c.policyAt(ctx, which, revision-1)
		if err != nil && !errors.Is(err, history.ErrGone) {
			return 0, err
		}
		if earlier == nil || earlier.GetGeneration() != live.GetGeneration() {
			break
		}
		revision = objectwatch.VersionOf(earlier).Revision
	}
	return revision, nil
}

// ownWrites holds the versions that the service's recent writes replaced, so that their reviews trigger no rule.
type ownWrites struct{ recent, older map[replacedVersion]bool }

// replacedVersion has no revision if the write created the object.
type replacedVersion struct {
	uid      string
	revision uint64
}

func (o *ownWrites) note(uid string, before *objectwatch.ObjectVersion) {
	if o.recent == nil || len(o.recent) == maxOwnWrites {
		o.recent, o.older = map[replacedVersion]bool{}, o.recent
	}
	replaced := replacedVersion{uid: uid}
	if before != nil {
		replaced.revision = before.Revision
	}
	o.recent[replaced] = true
}

func (o *ownWrites) has(replaced replacedVersion) bool {
	return o.recent[replaced] || o.older[replaced]
}

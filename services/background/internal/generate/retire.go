package generate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// retireLeftovers deals with the rules that are gone.
func (s *session) retireLeftovers(ctx context.Context) {
	for key, retry := range s.leftovers {
		record := s.ledger.Rules[key]
		if !retry.IsDue() || s.snapshot != s.Policies.Current() {
			continue
		}
		isItsPolicy := func(entry *catalog.Entry) bool {
			return keyOf(entry.Kind.Kind, entry.Object.Namespace, entry.Object.Name, record.Name) == key
		}
		if slices.ContainsFunc(s.snapshot.Ignored, isItsPolicy) {
			// The objects are another engine's now, and stay even if the policy is deleted later.
			record.Deletes = false
		}
		at := slices.IndexFunc(s.snapshot.Entries, isItsPolicy)
		var entry *catalog.Entry
		if at >= 0 {
			entry = s.snapshot.Entries[at]
		}
		if entry != nil && (entry.Problem != nil || entry.Policy == nil || held(entry) != nil) {
			// What a broken or held policy means is not known. The next snapshot brings it up again.
			delete(s.leftovers, key)
			continue
		}
		err := s.retire(ctx, key, record, entry)
		if err == nil && record.Remembers {
			err = s.memory.forgetRule(ctx, key)
		}
		if err != nil {
			if retry.Fail(firstRetry, longestRefusal); !errors.Is(err, errLater) {
				s.Log.Warn("the objects of a deleted rule are still there", "rule", key, "error", err)
			}
			continue
		}
		delete(s.leftovers, key)
		delete(s.ledger.Rules, key)
		s.unsaved = true
	}
}

// retire deletes what a rule generated from data, once the API server confirms that the rule was deleted by itself.
// The entry is the policy's, if only the rule is gone.
func (s *session) retire(ctx context.Context, key string, record *ledger.Rule, entry *catalog.Entry) error {
	if !record.Deletes {
		return nil
	}
	if entry == nil {
		switch definition, err := s.definition(ctx, record.Policy); {
		case err != nil:
			return err
		case definition == "" || definition != record.Definition:
			s.Log.Info("a policy has gone with its CRD, so what it generated stays", "rule", key)
			return nil
		}
	}
	switch live, err := s.get(ctx, record.Policy.Ref()); {
	case err != nil:
		return err
	case live != nil && (entry == nil || string(live.GetUID()) != entry.Object.UID || live.GetGeneration() != entry.Generation):
		return errLater
	case !record.Retiring:
		if wanted, err := s.mayDelete(ctx, key, record, live); !wanted {
			return err
		}
		// The deletions may take longer than the API server keeps its history.
		record.Retiring, s.unsaved = true, true
	}
	notary := generated.Notary{Secret: string(s.ledger.Metadata().GetUID()), Rule: key}
	var failure error
	for _, resource := range record.Resources {
		ref := kube.Ref{Resource: resource.Ref().Resource, Namespace: record.Policy.Namespace}
		err := s.eachLabelled(ctx, ref, generated.MakerOf(record.Policy.Namespace, record.Policy.Name, record.Name), func(object metav1.Object) error {
			ref.Namespace, ref.Name = object.GetNamespace(), object.GetName()
			if proof := notary.Record(ref, object); proof != nil && proof.Source == nil {
				// One that cannot be deleted does not keep the others.
				if err := s.remove(ctx, key, &generatedObject{object, proof, ref}); failure == nil {
					failure = err
				}
			}
			return nil
		})
		failure = errors.Join(failure, err)
	}
	return failure
}

// definition returns the UID of the CRD of a policy's kind, or "" if that is gone or going.
func (s *session) definition(ctx context.Context, policy ledger.Object) (string, error) {
	var crd metav1.PartialObjectMetadata
	err := s.Cluster.Get(ctx, kube.Ref{
		Resource: schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		Name:     policy.Resource + "." + policy.Group,
	}, &crd)
	if apierrors.IsNotFound(err) || crd.DeletionTimestamp != nil {
		return "", nil
	}
	return string(crd.UID), err
}

// eachLabelled visits the metadata of the objects whose labels name a maker.
func (s *session) eachLabelled(ctx context.Context, list kube.Ref, maker generated.Maker, visit func(metav1.Object) error) error {
	err := s.Cluster.Scan(ctx, list, metav1.ListOptions{LabelSelector: maker.Selector()}, true, func(item []byte) error {
		var object metav1.PartialObjectMetadata
		if err := json.Unmarshal(item, &object); err != nil {
			return fmt.Errorf("reading %s: %w", list.Resource.Resource, err)
		}
		if owner := generated.OwnerOf(object.Labels); owner == nil || owner.Maker != maker {
			return nil
		}
		return visit(&object)
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

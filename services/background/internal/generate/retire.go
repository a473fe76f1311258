package generate

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// deletedRules deals with the ledger's rules that no policy has any more.
type deletedRules struct {
	api       *apiClient
	ledger    *savedLedger
	memory    *requestMemory
	namespace string
	log       *slog.Logger
	orphaned  prometheus.Counter
	// retries has the keys of those that are still to do.
	retries map[string]*backoff.Retry
	// isBusy is set while retireAll runs, and current is then the key of the rule that it has come to.
	isBusy  bool
	current string
}

// begin reports whether the caller has to run retireAll. That can take minutes, so jobs go on beside it.
func (d *deletedRules) begin() bool {
	if d.isBusy {
		return false
	}
	for _, retry := range d.retries {
		if retry.IsDue() {
			d.isBusy = true
			break
		}
	}
	return d.isBusy
}

// isAboutToDelete reports whether an object's labels name a deleted rule that has yet to have its first try.
func (d *deletedRules) isAboutToDelete(object metav1.Object) bool {
	owner := generated.OwnerOf(object.GetLabels())
	if owner == nil {
		return false
	}
	for key, retry := range d.retries {
		record := d.ledger.Rules[key]
		if retry.Wait == 0 && record.Deletes && generated.RuleIDOf(record.Policy.Namespace, record.Policy.Name, record.Name) == owner.RuleID {
			return true
		}
	}
	return false
}

// retireAll passes over the rules that are left once the policies are no longer the current ones.
func (d *deletedRules) retireAll(ctx context.Context, policies *snapshot.Snapshot, isCurrent func() bool) {
	defer func() { d.isBusy, d.current = false, "" }()
	for key, retry := range d.retries {
		record := d.ledger.Rules[key]
		if !retry.IsDue() || !isCurrent() {
			continue
		}
		d.current = key
		isItsPolicy := func(entry *catalog.Entry) bool {
			return keyOf(entry.Kind.Kind, entry.Object.Namespace, entry.Object.Name, record.Name) == key
		}
		if slices.ContainsFunc(policies.Ignored, isItsPolicy) {
			// The objects are another engine's now, and stay even if the policy is deleted later.
			record.Deletes = false
		}
		var entry *catalog.Entry
		if at := slices.IndexFunc(policies.Entries, isItsPolicy); at >= 0 {
			entry = policies.Entries[at]
		}
		// Of a namespace that is over its quota, the store may leave out even the policy's name.
		mayHideIt := func(other *catalog.Entry) bool {
			return other.Problem != nil && catalog.IsOverCeiling(other.Problem) &&
				keyOf(other.Kind.Kind, other.Object.Namespace, record.Policy.Name, record.Name) == key
		}
		if entry != nil && (entry.Problem != nil || entry.Policy == nil || holdOn(entry) != nil) || slices.ContainsFunc(policies.Entries, mayHideIt) {
			// What a broken, held or unloaded policy means is not known. The next snapshot brings it up again.
			delete(d.retries, key)
			continue
		}
		err := d.retire(ctx, policies.Compiler, key, record, entry)
		if err == nil && record.Remembers {
			err = d.memory.forgetRule(ctx, key)
		}
		if err != nil {
			retry.Fail(firstRetry, longestRefusal)
			if !errors.Is(err, errLater) {
				d.log.Warn("the objects of a deleted rule are still there", "rule", key, "error", err)
			}
			continue
		}
		delete(d.retries, key)
		delete(d.ledger.Rules, key)
		d.ledger.unsaved = true
	}
}

// retire deletes what a rule generated from data or a cloneList, once the API server confirms that the rule was deleted by itself.
// The entry is the policy's, if only the rule is gone.
func (d *deletedRules) retire(ctx context.Context, compiler *engine.Compiler, key string, record *ledger.Rule, entry *catalog.Entry) error {
	if !record.Deletes {
		return nil
	}
	if entry == nil {
		switch definition, err := d.api.crdUID(ctx, record.Policy); {
		case err != nil:
			return err
		case definition == "" || definition != record.Definition:
			d.log.Info("a policy has gone with its CRD, so what it generated stays", "rule", key)
			return nil
		}
	}
	switch live, err := d.confirmGone(ctx, record, entry); {
	case err != nil:
		return err
	case !record.Retiring:
		if wanted, err := d.mayDelete(ctx, compiler, key, record, live); !wanted {
			return err
		}
		// The deletions may take longer than the API server keeps its history.
		record.Retiring, d.ledger.unsaved = true, true
	}
	signer := generated.Signer{Secret: string(d.ledger.Metadata().GetUID()), Rule: key}
	var errs error
	for _, resource := range record.Resources {
		ref := kube.Ref{Resource: resource.Ref().Resource, Namespace: record.Policy.Namespace}
		err := d.api.eachLabelled(ctx, ref, generated.RuleIDOf(record.Policy.Namespace, record.Policy.Name, record.Name), func(object metav1.Object) error {
			ref.Namespace, ref.Name = object.GetNamespace(), object.GetName()
			proof := signer.Record(ref, object)
			if proof == nil || proof.Source != nil && !proof.Listed || proof.Renames != record.Renames {
				return nil
			}
			// The deletions can take minutes, and someone who sees them start may bring the rule back.
			if _, err := d.confirmGone(ctx, record, entry); err != nil {
				return err
			}
			unlock, err := d.api.lock(ctx, nil, ref)
			if err != nil {
				return err
			}
			defer unlock()
			// One that cannot be deleted does not keep the others.
			errs = cmp.Or(errs, d.api.remove(ctx, key, nil, &generatedObject{object, proof, ref}))
			return nil
		})
		errs = errors.Join(errs, err)
	}
	return errs
}

// confirmGone returns errLater if the API server has another version of the policy than the entry, which lacks the rule.
// Otherwise it returns that policy, or nil.
func (d *deletedRules) confirmGone(ctx context.Context, record *ledger.Rule, entry *catalog.Entry) (*unstructured.Unstructured, error) {
	live, err := d.api.get(ctx, record.Policy.Ref())
	if live != nil && !isVersionOf(live, entry) {
		return nil, errLater
	}
	return live, err
}

func isVersionOf(live *unstructured.Unstructured, entry *catalog.Entry) bool {
	return live != nil && entry != nil && string(live.GetUID()) == entry.Object.UID && live.GetGeneration() == entry.Generation
}

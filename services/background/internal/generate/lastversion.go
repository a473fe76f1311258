package generate

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube/history"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// People set orphanDownstreamOnPolicyDelete just before they delete a policy. This service may be down then, and a
// stream may leave out a version that was soon replaced, so only the API server's history tells the last version.

const (
	// maxVersions bounds the versions of a policy that are read to find a rule's last one.
	maxVersions = 200
	// maxStatusWrites bounds those that are read to find its last edit.
	maxStatusWrites = 8
)

// deletes reports whether a rule's objects go when it does.
func deletes(effect *policy.Effect) bool { return effect.Synchronize && !effect.Orphan }

// mayDelete reports whether the last version of a rule that is gone wanted its objects deleted. They stay if that
// cannot be known. Live is the policy that has its name now, or nil.
func (d *deletedRules) mayDelete(ctx context.Context, compiler *engine.Compiler, key string, record *ledger.Rule, live *unstructured.Unstructured) (bool, error) {
	wanted, err := d.lastVersionDeletes(ctx, compiler, record, live)
	if !errors.Is(err, history.ErrGone) {
		return wanted, err
	}
	const message = "a rule is gone, and its last version can no longer be read, so what it generated stays"
	d.log.Warn(message, "rule", key)
	d.orphaned.Inc()
	return false, nil
}

func (d *deletedRules) lastVersionDeletes(ctx context.Context, compiler *engine.Compiler, record *ledger.Rule, version *unstructured.Unstructured) (_ bool, err error) {
	if version == nil || string(version.GetUID()) != record.Policy.UID {
		version, err = d.finalVersion(ctx, record)
		if err != nil {
			return false, err
		}
	}
	if policy.IsIgnored(version.GetLabels()) {
		// The objects belong to another engine now.
		return false, nil
	}
	// later holds the rules of the versions that came after the rule's last one.
	var later []policy.Rule
	for range maxVersions {
		rules := compiledRules(compiler, version)
		at := slices.IndexFunc(rules, func(r policy.Rule) bool { return r.Name == record.Name && r.Effect != nil })
		switch {
		case at >= 0:
			return deletes(rules[at].Effect) && !hasOrphaningSuccessor(rules, later), nil
		case version.GetGeneration() <= record.Generation:
			return record.Deletes, nil
		case version.GetGeneration() == record.Generation+1 && !slices.ContainsFunc(slices.Concat(later, rules), orphans):
			// The ledger has the version before this one.
			return record.Deletes, nil
		}
		later = append(later, rules...)
		version, err = d.api.policyAt(ctx, record.Policy, objectwatch.VersionOf(version).Revision-1)
		if err != nil {
			return false, err
		}
		if version == nil {
			break
		}
	}
	return false, history.ErrGone
}

func orphans(r policy.Rule) bool {
	return r.Type == policy.Generate && r.Effect != nil && !deletes(r.Effect)
}

// hasOrphaningSuccessor reports whether a rule may have been renamed in the same edit that told it to keep its objects.
func hasOrphaningSuccessor(rules, later []policy.Rule) bool {
	return slices.ContainsFunc(later, func(r policy.Rule) bool {
		return orphans(r) && !slices.ContainsFunc(rules, func(old policy.Rule) bool { return old.Name == r.Name })
	})
}

// compiledRules returns none for a version that does not compile, which therefore counts as the one before it.
func compiledRules(compiler *engine.Compiler, version *unstructured.Unstructured) []policy.Rule {
	document, err := json.Marshal(version.Object)
	if err != nil {
		return nil
	}
	compiled, err := compiler.Compile(document)
	if err != nil {
		return nil
	}
	return compiled.Info().Rules
}

// finalVersion finds what a deleted policy was at the end, by bisecting the revisions since its last known edit.
func (d *deletedRules) finalVersion(ctx context.Context, record *ledger.Rule) (*unstructured.Unstructured, error) {
	gone, err := history.Revision(ctx, d.api, d.namespace)
	if err != nil {
		return nil, err
	}
	// The policy exists at the lower bound, there, unless that revision is compacted. At the upper bound it is gone.
	there := max(record.Edited.Revision, 1) - 1
	var final *unstructured.Unstructured
	for there+1 < gone {
		middle := there + (gone-there)/2
		switch version, err := d.api.policyAt(ctx, record.Policy, middle); {
		case err != nil && !errors.Is(err, history.ErrGone):
			return nil, err
		case err == nil && version == nil:
			gone = middle
		default:
			there, final = middle, version
		}
	}
	if final == nil {
		return nil, history.ErrGone
	}
	return final, nil
}

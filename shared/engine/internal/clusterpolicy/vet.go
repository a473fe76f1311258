package clusterpolicy

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celpolicy"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// vetter looks for slips in a document that is being written. Most are mistakes that Kyverno refuses too.
type vetter struct {
	*eval.Draft

	isException bool
}

// readLoosely fills in every field that it can, since a stored spec need not compile.
func readLoosely[T any](spec []byte) *T {
	decoded := new(T)
	_ = json.Unmarshal(spec, decoded)
	return decoded
}

func vetPolicy(draft *eval.Draft) {
	v, spec, path := vetter{Draft: draft}, readLoosely[kyverno.PolicySpec](draft.Spec), field.NewPath("spec")
	generic, _ := jsonops.Decode(draft.Spec)
	v.settings(spec, path)
	celpolicy.VetOperations(draft, jsonvalue.Get(generic, "webhookConfiguration"), path.Child("webhookConfiguration"))
	for i := range spec.Rules {
		w, tree, at := &spec.Rules[i], jsonvalue.Object(ruleAt(generic, i)), path.Child("rules").Index(i)
		if (isSet(w.Validate) || len(w.VerifyImages) > 0) && ptr.Deref(spec.Background, true) {
			v.noUserFilters(&w.Match, at.Child("match"))
			v.noUserFilters(&w.Exclude, at.Child("exclude"))
			v.noUserVariables(tree, at)
		}
		v.selection(w, at)
		v.block(tree, at)
		switch {
		case isSet(w.Validate):
			v.validation(w, at)
		case isSet(w.Mutate):
			v.mutation(w, tree, at)
		case generates(w):
			v.generation(w.Generate, at.Child("generate"))
		case len(w.VerifyImages) > 0:
			v.imageVerification(w, at)
		}
	}
}

func vetException(draft *eval.Draft) {
	v, spec, path := vetter{Draft: draft, isException: true}, readLoosely[kyverno.ExceptionSpec](draft.Spec), field.NewPath("spec")
	if ptr.Deref(spec.Background, true) {
		v.noUserFilters(&spec.Match, path.Child("match"))
	}
	v.filters(&spec.Match, path.Child("match"))
}

func vetCleanup(draft *eval.Draft) {
	v, spec, path := vetter{Draft: draft}, readLoosely[kyverno.CleanupSpec](draft.Spec), field.NewPath("spec")
	v.filters(&kyverno.Match{Any: spec.Match.Any, All: spec.Match.All}, path.Child("match"))
	v.filters(&kyverno.Match{Any: spec.Exclude.Any, All: spec.Exclude.All}, path.Child("exclude"))
}

func (v vetter) settings(spec *kyverno.PolicySpec, path *field.Path) {
	switch {
	case ptr.Deref(spec.Admission, true):
	case !ptr.Deref(spec.Background, true):
		v.Refuse(path.Child("admission"), "admission and background are both off, so the policy would never run")
	case slices.ContainsFunc(spec.Rules, func(w kyverno.Rule) bool { return isSet(w.Mutate) || generates(&w) || len(w.VerifyImages) > 0 }):
		v.Refuse(path.Child("admission"), "only a policy whose rules all validate can turn admission off")
	}
	if spec.GenerateExistingOnPolicyUpdate {
		v.Refuse(path.Child("generateExistingOnPolicyUpdate"), "the field is deprecated; use generateExisting")
	}
	if spec.MutateExistingOnPolicyUpdate && slices.ContainsFunc(spec.Rules, func(w kyverno.Rule) bool { return isSet(w.Mutate) }) &&
		!slices.ContainsFunc(spec.Rules, func(w kyverno.Rule) bool { return hasTargets(&w) }) {
		v.Refuse(path.Child("mutateExistingOnPolicyUpdate"), needsTargets)
	}
	v.overrides(spec.ValidationFailureActionOverrides, path.Child("validationFailureActionOverrides"))
}

const needsTargets = "existing objects are mutated only by a rule with mutate.targets"

// overrides refuses a namespace that is listed under both actions, of which only the first would count.
func (v vetter) overrides(written []kyverno.ActionOverride, path *field.Path) {
	first := map[string]string{}
	for i, o := range written {
		for _, namespace := range o.Namespaces {
			switch action, listed := first[namespace]; {
			case listed && !strings.EqualFold(action, o.Action):
				v.Refuse(path.Index(i).Child("namespaces"), "%.64q is already listed under the action %.16s", namespace, action)
			case o.NamespaceSelector == nil:
				first[namespace] = o.Action
			}
		}
	}
}

func (v vetter) validation(w *kyverno.Rule, rulePath *field.Path) {
	path := rulePath.Child("validate")
	v.overrides(w.Validate.FailureActionOverrides, path.Child("failureActionOverrides"))
	var kinds []policy.Target
	onlyDeletions := true
	for f := range eachFilter(&w.Match, rulePath) {
		onlyDeletions = onlyDeletions && slices.Equal(f.Resources.Operations, []string{string(policy.Delete)})
		for _, text := range f.Resources.Kinds {
			kind, _ := parseKind(text)
			kinds = append(kinds, kind)
		}
	}
	if onlyDeletions && (w.Validate.Pattern.IsSet() || w.Validate.AnyPattern.IsSet() || w.Validate.PodSecurity != nil) {
		v.Warn("%s checks nothing: the rule matches only deletions, which have no object; use deny", path)
	}
	if cel := w.Validate.CEL; cel != nil {
		fields := celpolicy.FieldsOf(kinds)
		for i, check := range cel.Expressions {
			fields.Vet(v.Draft, check.Expression, path.Child("cel", "expressions").Index(i).Child("expression"))
		}
	}
}

func (v vetter) mutation(w *kyverno.Rule, tree map[string]any, rulePath *field.Path) {
	path := rulePath.Child("mutate")
	if !hasTargets(w) {
		if ptr.Deref(w.Mutate.MutateExistingOnPolicyUpdate, false) {
			v.Refuse(path.Child("mutateExistingOnPolicyUpdate"), needsTargets)
		}
		return
	}
	for _, key := range []string{"context", "preconditions"} {
		v.noTargetVariable(tree[key], rulePath.Child(key))
	}
	for i, target := range jsonvalue.List(tree, "mutate", "targets") {
		for _, key := range []string{"apiVersion", "kind", "namespace", "name", "selector"} {
			v.noTargetVariable(jsonvalue.Get(target, key), path.Child("targets").Index(i).Child(key))
		}
	}
	for i, target := range w.Mutate.Targets {
		v.withinReach(kindNamed(target.ObjectName), path.Child("targets").Index(i).Child("kind"))
	}
}

// withinReach refuses a cluster-scoped kind in a namespaced policy.
func (v vetter) withinReach(kind policy.Target, path *field.Path) bool {
	if v.Program.Namespace != "" && v.scopeOf(kind) == policy.Cluster {
		v.Refuse(path, "%s is cluster-scoped, and %v", kind.Kind, eval.ErrConfined)
		return false
	}
	return true
}

func (v vetter) scopeOf(kind policy.Target) policy.Scope {
	if kind.Kind == "" || wildcard.Has(kind.Kind) || hasVariable(kind.Group+kind.Version+kind.Kind) {
		return policy.AnyScope
	}
	return v.ScopeOf(kind)
}

func kindNamed(name kyverno.ObjectName) policy.Target {
	return objectRef{apiVersion: name.APIVersion, kind: name.Kind}.kinds().Target()
}

func hasVariable(text string) bool { return strings.Contains(text, "{{") }

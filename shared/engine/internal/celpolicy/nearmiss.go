package celpolicy

import (
	"fmt"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// RuleNames implements eval.Exception. These policies have no rules to choose from.
func (*exception) RuleNames(eval.Ref) []string { return []string{"*"} }

// Compare implements eval.Exception.
func (e *exception) Compare(run *eval.Run) eval.Comparison {
	comparison := eval.Comparison{Particular: e.isParticular}
	if original := run.Request; len(e.namespaces) > 0 && original.IsNamespaced() && !slices.Contains(e.namespaces, original.Namespace) {
		comparison.Misses = []eval.Miss{{
			Part: eval.MissNamespace, Wanted: e.namespaces, Detail: fmt.Sprintf("matchConditions want the namespaces %v, got %s", e.namespaces, original.Namespace),
		}}
		// One expression often tests both namespace and name. The rest of it shows only for an object in the right namespace.
		run.SetObject(original.Object)
		run.Request.Namespace = e.namespaces[0]
		for _, object := range []*map[string]any{&run.Request.Object, &run.Request.OldObject} {
			if *object != nil {
				*object = jsonvalue.Object(jsonvalue.With(*object, []string{"metadata", "namespace"}, e.namespaces[0]))
			}
		}
	}
	scope := celenv.NewScope(run, e.variables, inputsOf(run))
	for i := range e.conditions {
		if result := e.conditions[i : i+1].check(scope); result.Outcome != policy.Pass {
			comparison.Misses = append(comparison.Misses, eval.Miss{Part: eval.MissCondition, Detail: result.Message})
		}
	}
	switch {
	case e.payloadsOnly && !run.Rule.Payload:
		comparison.Limit = "is only for JSON payloads"
	case len(e.images)+len(e.values) > 0:
		comparison.Limit = "allows only some images or values, which do not cover this failure"
	}
	return comparison
}

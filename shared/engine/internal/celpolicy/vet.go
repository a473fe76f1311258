package celpolicy

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/parser"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func vetValidating(draft *eval.Draft) {
	var spec policies.ValidatingSpec
	_ = json.Unmarshal(draft.Spec, &spec) // A stored spec need not compile, and this fills in all that it can.
	evaluation, path := validatingCommon(&spec).evaluation, field.NewPath("spec")
	vetCalls(draft)
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		draft.Warn("the policy has no validations")
	}
	if evaluation.Mode == policies.ModeJSON {
		return
	}
	if !evaluation.Admission.Or(true) && !evaluation.Background.Or(true) {
		draft.Refuse(path.Child("evaluation"), "admission and background are both off, so the policy would never run")
	}
	vetMatch(draft, spec.MatchConstraints)
	vetComparisons(draft)
	matcher, _ := compileMatcher(path, spec.MatchConstraints)
	fields := FieldsOf(matcher.targets("", policy.Validate))
	for i, check := range spec.Validations {
		fields.Vet(draft, check.Expression, path.Child("validations").Index(i).Child("expression"))
	}
}

func vetMutating(draft *eval.Draft) {
	var spec policies.MutatingSpec
	_ = json.Unmarshal(draft.Spec, &spec)
	if e := spec.Evaluation; e != nil && !e.Admission.Or(true) && !e.Background.Or(true) && !e.MutateExisting.Or(false) {
		draft.Refuse(field.NewPath("spec", "evaluation"), "admission, background and mutateExisting are all off, so the policy would never run")
	}
	vetCalls(draft)
	vetMatch(draft, spec.MatchConstraints)
	vetComparisons(draft)
}

func vetGenerating(draft *eval.Draft) {
	var spec policies.GeneratingSpec
	_ = json.Unmarshal(draft.Spec, &spec)
	vetCalls(draft)
	vetMatch(draft, spec.MatchConstraints)
	vetComparisons(draft)
}

// vetMatch refuses constraints that no request can meet. One such rule among others only gets the compiler's warning.
func vetMatch(draft *eval.Draft, match *admissionv1.MatchResources) {
	if match == nil || len(match.ResourceRules) == 0 {
		return
	}
	path := field.NewPath("spec", "matchConstraints")
	if !slices.ContainsFunc(match.ResourceRules, canMatch) {
		draft.Refuse(path.Child("resourceRules"), "no rule can match: each needs apiGroups, apiVersions, operations, "+
			"and resources as lower-case plurals such as pods, and resourceNames takes no wildcards")
		return
	}
	excluded := sets.New[string]()
	for _, rule := range match.ExcludeResourceRules {
		excluded.Insert(rule.String())
	}
	if !slices.ContainsFunc(match.ResourceRules, func(rule resourceRule) bool { return !excluded.Has(rule.String()) }) {
		draft.Refuse(path.Child("excludeResourceRules"), "the policy is matching an empty set: it excludes all that it matches")
	}
}

func canMatch(rule resourceRule) bool {
	return len(rule.APIGroups) > 0 && len(rule.APIVersions) > 0 && len(rule.Operations) > 0 &&
		slices.ContainsFunc(rule.Resources, func(resource string) bool { return resource == strings.ToLower(resource) }) &&
		(len(rule.ResourceNames) == 0 || slices.ContainsFunc(rule.ResourceNames, func(name string) bool { return !strings.Contains(name, "*") }))
}

// vetCalls refuses HTTP calls in a namespaced policy, where each would fail when a request reaches it.
func vetCalls(draft *eval.Draft) {
	if draft.Program.Namespace == "" {
		return
	}
	spec, _ := jsonops.Decode(draft.Spec)
	eachExpression(spec, field.NewPath("spec"), func(source string, path *field.Path) {
		if !strings.Contains(source, "http") {
			return
		}
		eachNode(source, func(e ast.Expr) {
			if call := e.AsCall(); call.IsMemberFunction() && call.Target().AsIdent() == "http" &&
				slices.Contains([]string{"get", "post", "client"}, strings.ToLower(call.FunctionName())) {
				draft.Refuse(path, "http.%s is not allowed in namespaced policies", call.FunctionName())
			}
		})
	})
}

func eachExpression(value any, path *field.Path, visit func(source string, path *field.Path)) {
	switch inner := value.(type) {
	case []any:
		for i, item := range inner {
			eachExpression(item, path.Index(i), visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(inner)) {
			if source, isText := inner[key].(string); isText && (key == "expression" || strings.HasSuffix(key, "Expression")) {
				visit(source, path.Child(key))
			}
			eachExpression(inner[key], path.Child(key), visit)
		}
	}
}

// eachNode visits the parts of an expression, each after its operands. It leaves syntax errors to the compiler.
func eachNode(source string, visit func(ast.Expr)) {
	p, err := parser.NewParser(parser.EnableOptionalSyntax(true))
	if err != nil {
		return
	}
	if parsed, problems := p.Parse(common.NewTextSource(source)); len(problems.GetErrors()) == 0 {
		ast.PostOrderVisit(parsed.Expr(), ast.NewExprVisitor(visit))
	}
}

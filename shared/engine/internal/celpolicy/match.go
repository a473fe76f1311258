package celpolicy

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

type resourceRule = admissionv1.NamedRuleWithOperations

// matcher is compiled match constraints, with the meaning that the API server gives them.
type matcher struct {
	spec admissionv1.MatchResources
	// The selectors are nil if they select everything.
	namespaces, objects labels.Selector
}

// compileMatcher always returns a matcher. A selector that is wrong selects everything.
func compileMatcher(path *field.Path, spec *admissionv1.MatchResources) (*matcher, field.ErrorList) {
	m := &matcher{}
	if spec == nil {
		return m, nil
	}
	m.spec = *spec
	problems := slices.Concat(
		checkRules(path.Child("resourceRules"), spec.ResourceRules),
		checkRules(path.Child("excludeResourceRules"), spec.ExcludeResourceRules),
	)
	var err error
	if m.namespaces, err = compileSelector(&m.spec.NamespaceSelector); err != nil {
		problems = append(problems, eval.Invalid(path.Child("namespaceSelector"), err))
	}
	if m.objects, err = compileSelector(&m.spec.ObjectSelector); err != nil {
		problems = append(problems, eval.Invalid(path.Child("objectSelector"), err))
	}
	if p := spec.MatchPolicy; p != nil && *p != admissionv1.Exact && *p != admissionv1.Equivalent {
		problems = append(problems, field.NotSupported(path.Child("matchPolicy"), *p, []string{"Equivalent", "Exact"}))
	}
	return m, problems
}

// compileSelector clears a selector that is empty or wrong, so that no Target carries it.
func compileSelector(spec **metav1.LabelSelector) (labels.Selector, error) {
	if *spec == nil {
		return nil, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(*spec)
	if err != nil || selector.Empty() {
		*spec = nil
		return nil, err
	}
	return selector, nil
}

func checkRules(path *field.Path, rules []resourceRule) (problems field.ErrorList) {
	operations := []admissionv1.OperationType{"*", admissionv1.Create, admissionv1.Update, admissionv1.Delete, admissionv1.Connect}
	scopes := []admissionv1.ScopeType{admissionv1.AllScopes, admissionv1.ClusterScope, admissionv1.NamespacedScope}
	for i, rule := range rules {
		for j, operation := range rule.Operations {
			if !slices.Contains(operations, operation) {
				problems = append(problems, field.NotSupported(path.Index(i).Child("operations").Index(j), operation, operations))
			}
		}
		if rule.Scope != nil && !slices.Contains(scopes, *rule.Scope) {
			problems = append(problems, field.NotSupported(path.Index(i).Child("scope"), *rule.Scope, scopes))
		}
		if j := slices.Index(rule.APIVersions, ""); j >= 0 {
			problems = append(problems, field.Required(path.Index(i).Child("apiVersions").Index(j), ""))
		}
		if j := slices.IndexFunc(rule.Resources, func(r string) bool { return r == "" || r[0] == '/' }); j >= 0 {
			problems = append(problems, field.Required(path.Index(i).Child("resources").Index(j), ""))
		}
	}
	return problems
}

// warnings names the rules that are valid but match nothing.
func (m *matcher) warnings(path *field.Path) (warnings []string) {
	for i, rule := range m.spec.ResourceRules {
		at := path.Child("resourceRules").Index(i)
		switch {
		case len(rule.APIGroups) == 0 || len(rule.APIVersions) == 0 || len(rule.Resources) == 0 || len(rule.Operations) == 0:
			warnings = append(warnings, fmt.Sprintf("%s matches nothing: it needs apiGroups, apiVersions, resources and operations", at))
		case slices.ContainsFunc(rule.Resources, func(r string) bool { return r != strings.ToLower(r) }):
			warnings = append(warnings, fmt.Sprintf("%s.resources takes lower-case plurals such as pods, not kinds", at))
		case slices.ContainsFunc(rule.ResourceNames, func(name string) bool { return strings.Contains(name, "*") }):
			warnings = append(warnings, fmt.Sprintf("%s.resourceNames takes exact names, not wildcards", at))
		}
	}
	return warnings
}

func (m *matcher) reads() []policy.Query {
	if m.namespaces == nil {
		return nil
	}
	return []policy.Query{eval.NamespaceLabels()}
}

// mismatch says why the request does not match, or returns "".
func (m *matcher) mismatch(run *eval.Run) (string, error) {
	switch request := run.Request; {
	case len(m.spec.ResourceRules) > 0 && !m.anyRuleMatches(m.spec.ResourceRules, request):
		return "no entry of resourceRules matches the resource, its name and the operation", nil
	case m.anyRuleMatches(m.spec.ExcludeResourceRules, request):
		return "an entry of excludeResourceRules matches", nil
	}
	return m.selectorMismatch(run)
}

func (m *matcher) selectorMismatch(run *eval.Run) (string, error) {
	request := run.Request
	if m.objects != nil && !selects(m.objects, request.Object) && !selects(m.objects, request.OldObject) {
		return "the object's labels do not match objectSelector", nil
	}
	if m.namespaces == nil || !request.IsNamespaced() && !request.IsNamespace() {
		return "", nil
	}
	set, err := run.NamespaceLabels()
	if err != nil || m.namespaces.Matches(set) {
		return "", err
	}
	return "the namespace's labels do not match namespaceSelector", nil
}

func selects(selector labels.Selector, object map[string]any) bool {
	return object != nil && selector.Matches(jsonvalue.LabelsOf(object))
}

func (m *matcher) anyRuleMatches(rules []resourceRule, request *policy.Request) bool {
	resource := request.Resource
	if p := m.spec.MatchPolicy; p != nil && *p == admissionv1.Exact && !request.RequestResource.Empty() {
		resource = request.RequestResource
	}
	for i := range rules {
		if ruleMatches(&rules[i], resource, request) {
			return true
		}
	}
	return false
}

func ruleMatches(rule *resourceRule, resource schema.GroupVersionResource, request *policy.Request) bool {
	if scope := scopeOf(rule); scope != policy.AnyScope && request.IsNamespaced() != (scope == policy.Namespaced) {
		return false
	}
	return containsOrWildcard(rule.Operations, admissionv1.OperationType(request.Operation)) &&
		containsOrWildcard(rule.APIGroups, resource.Group) &&
		containsOrWildcard(rule.APIVersions, resource.Version) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, request.Name)) &&
		slices.ContainsFunc(rule.Resources, func(entry string) bool {
			name, subresource, _ := strings.Cut(entry, "/")
			return (name == "*" || name == resource.Resource) && (subresource == "*" || subresource == request.Subresource)
		})
}

func containsOrWildcard[T ~string](entries []T, value T) bool {
	return slices.Contains(entries, value) || slices.Contains(entries, "*")
}

func scopeOf(rule *resourceRule) policy.Scope {
	if rule.Scope == nil || *rule.Scope != admissionv1.ClusterScope && *rule.Scope != admissionv1.NamespacedScope {
		return policy.AnyScope
	}
	return policy.Scope(*rule.Scope)
}

package authzpolicy

import (
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/plimsoll"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// matched runs an evaluator on the requests that a match selects.
type matched struct {
	match plimsoll.AccessMatch
	then  eval.Evaluator
}

func (m matched) Evaluate(run *eval.Run) {
	if selects(&m.match, run.Access) {
		m.then.Evaluate(run)
	} else {
		run.NoMatch("the rule's match does not select the request")
	}
}

func selects(match *plimsoll.AccessMatch, access *authorizationv1.SubjectAccessReviewSpec) bool {
	if url := access.NonResourceAttributes; url != nil {
		return wildcard.Any(match.NonResourceURLs, url.Path) && matchesOrEmpty(match.Verbs, url.Verb)
	}
	asked := access.ResourceAttributes
	if asked == nil || !matchesOrEmpty(match.Verbs, asked.Verb) || !matchesOrEmpty(match.APIGroups, asked.Group) {
		return false
	}
	resource := asked.Resource
	if asked.Subresource != "" {
		resource += "/" + asked.Subresource
	}
	everywhere := asked.Namespace == "" && (asked.Verb == "list" || asked.Verb == "watch")
	return wildcard.Any(match.Resources, resource) && (everywhere || matchesOrEmpty(match.Namespaces, asked.Namespace))
}

func matchesOrEmpty(patterns []string, value string) bool {
	return len(patterns) == 0 || wildcard.Any(patterns, value)
}

// checkMatch refuses a match that can never hold, since its rule would silently deny nothing.
func checkMatch(path *field.Path, match plimsoll.AccessMatch) (problems field.ErrorList) {
	switch urls := len(match.NonResourceURLs) > 0; {
	case !urls && len(match.Resources) == 0:
		problems = append(problems, field.Required(path.Child("resources"), `give resources, such as ["*"], or nonResourceURLs`))
	case urls && len(match.Resources)+len(match.APIGroups)+len(match.Namespaces) > 0:
		problems = append(problems, field.Forbidden(path.Child("nonResourceURLs"), "cannot go with resources, apiGroups or namespaces; use a second rule"))
	}
	lowerCase := func(name string, values []string, example string) {
		for i, value := range values {
			if value == "" || value != strings.ToLower(strings.TrimSpace(value)) {
				problems = append(problems, field.Invalid(path.Child(name).Index(i), value, "must be a lower-case name, such as "+example))
			}
		}
	}
	lowerCase("verbs", match.Verbs, "get")
	lowerCase("resources", match.Resources, "pods or pods/exec")
	lowerCase("namespaces", match.Namespaces, "kube-system")
	for i, group := range match.APIGroups {
		if strings.Contains(group, "/") || group == "v1" {
			problems = append(problems, field.Invalid(path.Child("apiGroups").Index(i), group, `must have no version; the core group is ""`))
		}
	}
	for i, url := range match.NonResourceURLs {
		if !strings.HasPrefix(url, "/") && !strings.HasPrefix(url, "*") {
			problems = append(problems, field.Invalid(path.Child("nonResourceURLs").Index(i), url, "must start with / or *"))
		}
	}
	return problems
}

// verbWarnings warns if a list of verbs leaves out one that gives the same access.
func verbWarnings(path *field.Path, match plimsoll.AccessMatch) (warnings []string) {
	warn := func(format string, args ...any) {
		warnings = append(warnings, path.Child("verbs").String()+": "+fmt.Sprintf(format, args...))
	}
	for _, resource := range []string{"pods/exec", "pods/attach", "pods/portforward"} {
		if slices.Contains(match.Resources, resource) && matchesOrEmpty(match.Verbs, "create") != matchesOrEmpty(match.Verbs, "get") {
			warn("%s can be opened with both get and create; list both", resource)
		}
	}
	if slices.Contains(match.Resources, "secrets") && matchesOrEmpty(match.Verbs, "get") && (!matchesOrEmpty(match.Verbs, "list") || !matchesOrEmpty(match.Verbs, "watch")) {
		warn("list and watch return the content of secrets too")
	}
	return warnings
}

package clusterpolicy

import (
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celpolicy"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

var userInCEL = regexp.MustCompile(`\b(userInfo|authorizer)\b`)

func deniesAll(c check) bool {
	deny, ok := c.(*denyCheck)
	return ok && deny.conditions == nil
}

// isAboutUser reports whether a variable's path leads to the requester.
func isAboutUser(path []string) bool {
	if len(path) > 1 && path[0] == "request" {
		return path[1] == "userInfo" || path[1] == "roles" || path[1] == "clusterRoles"
	}
	return len(path) > 0 && (path[0] == "serviceAccountName" || path[0] == "serviceAccountNamespace")
}

func celReadsUser(w *kyverno.CEL) bool {
	return slices.ContainsFunc(w.Expressions, func(v admissionv1.Validation) bool { return userInCEL.MatchString(v.Expression) }) ||
		slices.ContainsFunc(w.Variables, func(v admissionv1.Variable) bool { return userInCEL.MatchString(v.Expression) })
}

// reservesForSome reports whether a rule may be a lock, which leaves some objects to the users whom it excludes.
// A match needs no such test: a filter there that names users never selects the old object's creation.
func reservesForSome(exclude *match, c check, w *kyverno.Validation) bool {
	if deniesAll(c) {
		return exclude.asksAboutUser()
	}
	// Patterns and Pod Security say what an object must look like, whoever writes it.
	mayLock := w.Deny != nil || w.CEL != nil || loopsDeny(w.ForEach) ||
		slices.ContainsFunc(append([]any{w.Pattern.Value()}, jsonvalue.List(w.AnyPattern.Value())...), forbidsAMark)
	return mayLock && slices.ContainsFunc(exclude.filters, func(f filter) bool { return !f.namesOnlyKubernetes() })
}

func loopsDeny(loops []kyverno.ValidateForEach) bool {
	return slices.ContainsFunc(loops, func(l kyverno.ValidateForEach) bool { return l.Deny != nil || loopsDeny(l.ForEach) })
}

// forbidsAMark reports whether a pattern negates something in metadata, such as a label that protects the object.
func forbidsAMark(written any) (forbids bool) {
	for key, value := range jsonvalue.Object(written) {
		if _, name := pattern.ParseKey(key); name == "metadata" {
			walkValue(value, nil, func(key string, value any, _ *field.Path) {
				anchor, _ := pattern.ParseKey(key)
				forbids = forbids || anchor == pattern.Negation || strings.HasPrefix(jsonvalue.String(value), "!")
			})
		}
	}
	return forbids
}

// namesOnlyKubernetes reports whether all the users, groups and roles, if any, are those of the control plane and the nodes.
func (r *requester) namesOnlyKubernetes() bool {
	prefixes := []string{
		"system:kube-", "system:node", "system:controller:", "system:apiserver", "kube-system:",
		serviceAccountPrefix + "kube-system:", "system:serviceaccounts:kube-system",
	}
	return !slices.ContainsFunc(slices.Concat(r.usernames, r.groups, r.roles, r.clusterRoles), func(name string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
}

// deniesByOperation reports whether a deny block reads the operation, and nothing that can come from the object.
func deniesByOperation(c check) (reads bool) {
	deny, ok := c.(*denyCheck)
	if !ok {
		return false
	}
	for _, operand := range deny.conditions.Operands() {
		if operand.HasNested() {
			return false
		}
		for _, variable := range operand.Variables() {
			for _, path := range variable.Expression.Reads() {
				if len(path) < 2 || path[0] != "request" || path[1] == "object" {
					return false
				}
				reads = reads || path[1] == "operation"
			}
		}
	}
	return reads
}

// failsWhateverTheObject reports whether a CEL check has a failing part that does not read the object, so that no repair could satisfy it.
func failsWhateverTheObject(c check, s *scope, in input) bool {
	cel, ok := c.(celCheck)
	return ok && slices.ContainsFunc(cel.rule.Requirements(), func(part celpolicy.Requirement) bool {
		return len(part.Fields) == 0 && celCheck{part.Rule}.check(s, in).Outcome != policy.Pass
	})
}

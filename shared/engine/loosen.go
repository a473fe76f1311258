package engine

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// OnlyLoosens reports whether every change from one version of a policy to the next makes it do less: it audits,
// ignores errors, switches something off, removes rules or matches fewer objects. Neither version need compile.
func OnlyLoosens(old, next map[string]any) bool {
	return annotationsLoosen(jsonvalue.Object(old, "metadata", "annotations"), jsonvalue.Object(next, "metadata", "annotations")) &&
		loosens("", old["spec"], next["spec"])
}

// loosens compares the values at a path in the spec. Paths leave out the indexes of lists, and the kinds share them.
func loosens(path string, old, next any) bool {
	if reflect.DeepEqual(old, next) || isLoosest(path, next) {
		return true
	}
	switch path {
	case "rules", "rules.verifyImages", "validations", "mutations", "generate", "auditAnnotations":
		return isSublist(path, old, next)
	case "rules.match.any", "rules.match.resources.kinds", "rules.match.any.resources.kinds", "rules.match.all.resources.kinds",
		"match.any", "matchConstraints.resourceRules", "validationActions":
		// An empty list would mean everything, or the default.
		return len(jsonvalue.List(next)) > 0 && isSublist(path, old, next)
	case "rules.match.resources.namespaces", "rules.match.any.resources.namespaces":
		return len(jsonvalue.List(next)) > 0 && (old == nil || isSublist(path, old, next))
	case "rules.verifyImages.imageReferences", "matchImageReferences":
		return len(jsonvalue.List(next)) > 0 && (path == "matchImageReferences" && old == nil || isSublist(path, old, next))
	case "rules.verifyImages.skipImageReferences":
		return isSublist(path, next, old)
	case "rules.exclude.resources.namespaces":
		return len(jsonvalue.List(old)) > 0 && isSublist(path, next, old)
	case "rules.match.all":
		return len(jsonvalue.List(next)) == len(jsonvalue.List(old)) && isSublist(path, old, next)
	case "rules.exclude.any", "exclude.any", "matchConstraints.excludeResourceRules":
		return isSublist("excluded", next, old)
	case "excluded.resources.namespaces", "override.namespaces":
		// The callers have swapped old and next, because a longer list of exclusions is the looser one.
		return len(jsonvalue.List(next)) > 0 && isSublist(path, old, next)
	case "validationFailureActionOverrides", "rules.validate.failureActionOverrides":
		return overridesLoosen(jsonvalue.List(old), jsonvalue.List(next))
	}
	before, after := jsonvalue.Object(old), jsonvalue.Object(next)
	// An empty object can mean something, as deny: {} does.
	if after == nil || before == nil && (old != nil || len(after) == 0) {
		return false
	}
	// Once an exclusion has the field any, the compiler ignores its other fields, so adding any may exclude less.
	if (path == "rules.exclude" || path == "exclude") && len(before) > 0 && len(jsonvalue.List(before["any"])) == 0 && after["any"] != nil {
		return false
	}
	return fieldsLoosen(path, before, after)
}

func fieldsLoosen(path string, before, after map[string]any) bool {
	for key := range sets.KeySet(before).Union(sets.KeySet(after)) {
		// Dots in a key are replaced, so that the key is not mistaken for a nested path.
		if !loosens(strings.TrimPrefix(path+"."+strings.ReplaceAll(key, ".", "/"), "."), before[key], after[key]) {
			return false
		}
	}
	return true
}

// isLoosest reports whether no other value at the path would do less.
func isLoosest(path string, value any) bool {
	switch path {
	case "validationFailureAction":
		return value == nil || isAudit(value)
	case "rules.validate.failureAction", "rules.verifyImages.failureAction", "mode":
		return isAudit(value)
	case "validationActions":
		actions := jsonvalue.List(value)
		return len(actions) > 0 && !slices.ContainsFunc(actions, func(action any) bool { return action != "Audit" && action != "Warn" })
	case "failurePolicy", "webhookConfiguration.failurePolicy":
		return value == "Ignore"
	case "admission", "background", "emitWarning", "generateExisting", "mutateExistingOnPolicyUpdate",
		"rules.generate.synchronize", "rules.generate.generateExisting", "rules.mutate.mutateExistingOnPolicyUpdate",
		"evaluation.admission.enabled", "evaluation.background.enabled", "evaluation.synchronize.enabled",
		"evaluation.generateExisting.enabled", "evaluation.mutateExisting.enabled",
		"rules.verifyImages.verifyDigest", "rules.verifyImages.required", "validationConfigurations.verifyDigest", "validationConfigurations.required":
		return value == false
	case "rules.validate.allowExistingViolations", "rules.generate.orphanDownstreamOnPolicyDelete", "evaluation.orphanDownstreamOnPolicyDelete.enabled":
		return value == true
	default:
		return false
	}
}

func isAudit(action any) bool { return action == "Audit" || action == "audit" }

// isSublist reports whether next is old with some items left out, and the others the same or looser.
func isSublist(path string, old, next any) bool {
	remaining, wanted := jsonvalue.List(old), jsonvalue.List(next)
	if next != nil && wanted == nil || old != nil && remaining == nil {
		return false
	}
	for _, item := range wanted {
		at := slices.IndexFunc(remaining, func(was any) bool { return itemLoosens(path, was, item) })
		if at < 0 {
			return false
		}
		remaining = remaining[at+1:]
	}
	return true
}

func itemLoosens(path string, old, next any) bool {
	before, after := jsonvalue.Object(old), jsonvalue.Object(next)
	return reflect.DeepEqual(old, next) || before != nil && after != nil && fieldsLoosen(path, before, after)
}

// overridesLoosen lets overrides that audit be added anywhere, and those that enforce be dropped or made to audit.
// The first that matches decides, so the others must keep their order.
func overridesLoosen(old, next []any) bool {
	audits := func(override any) bool { return isAudit(jsonvalue.Get(override, "action")) }
	for len(old) > 0 || len(next) > 0 {
		switch both := len(old) > 0 && len(next) > 0; {
		case both && (reflect.DeepEqual(old[0], next[0]) || audits(old[0]) && itemLoosens("override", next[0], old[0])):
			old, next = old[1:], next[1:]
		case len(old) > 0 && !audits(old[0]) && !slices.ContainsFunc(next, func(kept any) bool { return reflect.DeepEqual(kept, old[0]) }):
			old = old[1:]
		case len(next) > 0 && audits(next[0]):
			next = next[1:]
		default:
			return false
		}
	}
	return true
}

// annotationsLoosen ignores the annotations that only describe a policy.
func annotationsLoosen(old, next map[string]any) bool {
	for key := range sets.KeySet(old).Union(sets.KeySet(next)) {
		counts := strings.HasPrefix(key, "plimsoll.io/") || strings.HasPrefix(key, "pod-policies.kyverno.io/")
		if counts && !reflect.DeepEqual(old[key], next[key]) && !annotationLoosens(key, old[key], next[key]) {
			return false
		}
	}
	return true
}

func annotationLoosens(key string, old, next any) bool {
	switch key {
	case hold.Annotation:
		return next != nil
	case policy.DryRunAnnotation:
		return next == "true"
	case "pod-policies.kyverno.io/autogen-controllers":
		return next == "none"
	case policy.MaxDeletionsAnnotation:
		oldLimit, oldErr := strconv.Atoi(jsonvalue.String(old))
		limit, err := strconv.Atoi(jsonvalue.String(next))
		return err == nil && (old == nil || oldErr == nil && limit < oldLimit)
	default:
		return false
	}
}

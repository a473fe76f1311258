package admit

import (
	"cmp"
	"encoding/csv"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

const operationKey = "request.operation"

// values is input.Values by name.
type values struct {
	global map[string]any
	// resources is keyed by policy, then resource.
	resources map[string]map[string]input.Object
	rules     map[ruleKey]policy.Values
}

type ruleKey struct{ policy, rule string }

func indexValues(given input.Values) values {
	v := values{global: liftRequest(given.Global), resources: map[string]map[string]input.Object{}, rules: map[ruleKey]policy.Values{}}
	for _, p := range given.Policies {
		for _, resource := range p.Resources {
			if v.resources[p.Name] == nil {
				v.resources[p.Name] = map[string]input.Object{}
			}
			v.resources[p.Name][string(resource.Name)] = liftRequest(resource.Values)
		}
		for _, rule := range p.Rules {
			v.rules[ruleKey{p.Name, rule.Name}] = ruleValues(rule)
		}
	}
	return v
}

// liftRequest spells the fields of a nested request as dotted keys, which is how simulate finds them.
func liftRequest(given map[string]any) map[string]any {
	request, isObject := given["request"].(map[string]any)
	if !isObject {
		return given
	}
	lifted := map[string]any{}
	for key, value := range request {
		lifted["request."+key] = value
	}
	lifted = overlay(lifted, given)
	delete(lifted, "request")
	return lifted
}

// ruleValues takes the first of each list of foreachValues for every element, as Kyverno's CLI does.
func ruleValues(rule input.RuleValues) policy.Values {
	own := policy.Values{Variables: map[string]any{}, Element: map[string]any{}}
	maps.Copy(own.Variables, rule.Values)
	for key, list := range rule.Foreach {
		if len(list) > 0 {
			own.Variables[key] = list[0].JSON
		}
	}
	for key, value := range own.Variables {
		if _, ok := pathUnder("element", key); ok {
			own.Element[key] = value
		}
	}
	return own
}

func (v values) perResource(info *policy.Info) bool {
	return info.Traits.NamedRules && len(v.resources[info.Name]) > 0
}

// forResource gives the CEL kinds only the global operation, as Kyverno's CLI does.
func (v values) forResource(info *policy.Info, name string) map[string]any {
	if !info.Traits.NamedRules {
		return map[string]any{operationKey: v.global[operationKey]}
	}
	return overlay(v.global, v.resources[info.Name][name])
}

// forRule gives a rule made by autogen the values of its original, unless it has its own.
func (v values) forRule(info *policy.Info, rule string, variables map[string]any) policy.Values {
	own, found := v.rules[ruleKey{info.Name, rule}]
	for _, prefix := range []string{"autogen-", "autogen-cronjob-"} {
		if !found {
			own, found = v.rules[ruleKey{info.Name, strings.TrimPrefix(rule, prefix)}]
		}
	}
	own.Variables = overlay(variables, own.Variables)
	return own
}

// overlay returns base with top laid over it, and changes neither. Objects merge, and the rest is replaced.
func overlay(base, top map[string]any) map[string]any {
	if len(top) == 0 {
		return base
	}
	merged := make(map[string]any, len(base)+len(top))
	maps.Copy(merged, base)
	for key, value := range top {
		inner, isObject := value.(map[string]any)
		if existing, wasObject := base[key].(map[string]any); isObject && wasObject {
			value = overlay(existing, inner)
		}
		merged[key] = value
	}
	return merged
}

// simulate turns a request that creates an object into the one that the variables describe,
// and returns the variables that it has not used up. old is the object before mutation.
func simulate(request *policy.Request, old map[string]any, variables map[string]any, operation policy.Operation) map[string]any {
	rest := maps.Clone(variables)
	// Text that is no operation, such as "", changes only the variable.
	if given, isText := variables[operationKey].(string); !isText || operation != "" || slices.Contains(policy.Operations(), policy.Operation(given)) {
		delete(rest, operationKey)
		operation = cmp.Or(operation, policy.Operation(given))
	}
	hasOld := operation == policy.Update || operation == policy.Delete
	for _, key := range slices.Sorted(maps.Keys(variables)) {
		if path, ok := pathUnder("request.object", key); ok {
			request.Object = setPath(request.Object, path, variables[key])
			delete(rest, key)
		} else if path, ok := pathUnder("request.oldObject", key); ok && hasOld {
			old = setPath(old, path, variables[key])
			delete(rest, key)
		}
	}
	switch operation {
	case policy.Update:
		request.Operation, request.OldObject = operation, old
	case policy.Delete:
		request.Operation, request.OldObject, request.Object = operation, old, nil
	case policy.Connect:
		request.Operation = operation
	default:
	}
	return rest
}

// pathUnder splits a dotted key below root. A part that has dots in it is in double quotes.
func pathUnder(root, key string) (path []string, ok bool) {
	if key == root {
		return nil, true
	}
	rest, ok := strings.CutPrefix(key, root+".")
	if !ok {
		return nil, false
	}
	parts := csv.NewReader(strings.NewReader(rest))
	parts.Comma = '.'
	path, err := parts.Read()
	return path, err == nil
}

// setPath returns a copy of object with value at path.
func setPath(object map[string]any, path []string, value any) map[string]any {
	for _, key := range slices.Backward(path) {
		value = map[string]any{key: value}
	}
	patch, _ := value.(map[string]any)
	return overlay(object, patch)
}

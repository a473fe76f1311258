package celpolicy

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

var templatePointer = regexp.MustCompile(`/spec/(template|jobTemplate)\b`)

// markControllerPatches finds the patches whose author has dealt with controllers, in the patch or in a variable.
func markControllerPatches(steps []mutation, spec *policies.MutatingSpec) {
	inVariable := slices.ContainsFunc(spec.Variables, func(v admissionv1.Variable) bool { return templatePointer.MatchString(v.Expression) })
	for i := range steps {
		steps[i].forController = steps[i].isPatch && (inVariable || templatePointer.MatchString(spec.Mutations[i].JSONPatch.Expression))
	}
}

func autogenRule(info *policy.Info) (policy.Rule, bool) {
	at := slices.IndexFunc(info.Rules, func(rule policy.Rule) bool { return rule.Autogen })
	if at < 0 {
		return policy.Rule{}, false
	}
	return info.Rules[at], true
}

// noteAutogen adds a migration note for the first thing that Kyverno applies to the controller and not to its Pod.
func noteAutogen(source eval.Source) {
	program := source.Program
	rule, found := autogenRule(&program.Info)
	if !found {
		return
	}
	spec, _ := jsonops.Decode(source.Spec)
	path, note := field.NewPath("spec"), ""
	for i, step := range jsonvalue.List(spec, "mutations") {
		if text := jsonvalue.String(step, "jsonPatch", "expression"); note == "" && text != "" && !templatePointer.MatchString(text) {
			note = path.Child("mutations").Index(i).Child("jsonPatch").String() + ": for a Pod controller this patches the template, and Kyverno patches the controller"
		}
	}
	autogen.Respell(spec, path, nil, func(read autogen.Read) {
		at := read.Path.String()
		differs := !read.IsPlain()
		if rule.Type == policy.Mutate {
			differs = differs || read.Moved && strings.HasPrefix(at, "spec.variables")
		} else {
			differs = differs || read.Inherited != "" && read.Inherited != "namespace"
		}
		if differs && note == "" && !strings.HasSuffix(at, ".messageExpression") {
			note = read.Note()
		}
	})
	if note != "" {
		program.Differences = append(program.Differences, note)
	}
}

// DescribeAutogen returns status.autogen.configs: for each place where controllers keep their template, the policy as
// someone would write it for them. Where that would not be exact, a config has only what it matches.
func DescribeAutogen(info *policy.Info, spec map[string]any, withBodies bool) any {
	rule, found := autogenRule(info)
	if !found {
		return nil
	}
	controllers := slices.DeleteFunc(autogen.Controllers(), func(c autogen.Controller) bool {
		return !slices.ContainsFunc(rule.Targets, func(t policy.Target) bool { return t.Resource == c.Resource })
	})
	slices.SortStableFunc(controllers, func(a, b autogen.Controller) int { return cmp.Compare(a.Group, b.Group) })
	byConfig := map[string][]autogen.Controller{}
	for _, c := range controllers {
		name := "defaults"
		if c.Kind == "CronJob" {
			name = c.Resource
		}
		byConfig[name] = append(byConfig[name], c)
	}
	configs := map[string]any{}
	for name, members := range byConfig {
		configs[name] = describeConfig(spec, members, withBodies && rule.Type == policy.Validate)
	}
	return configs
}

func describeConfig(spec map[string]any, controllers []autogen.Controller, withBody bool) map[string]any {
	described := map[string]any{}
	if withBody {
		exact := true
		respelt := autogen.Respell(spec, nil, controllers[0].Template, func(read autogen.Read) { exact = exact && read.IsPlain() })
		if exact {
			described = jsonvalue.Object(respelt)
		}
	}
	var targets, rules []any
	var last map[string]any
	for i, c := range controllers {
		targets = append(targets, policies.AutogenTarget{Group: c.Group, Version: "v1", Resource: c.Resource, Kind: c.Kind})
		if i == 0 || c.Group != controllers[i-1].Group {
			last = maps.Clone(jsonvalue.Object(jsonvalue.List(spec, "matchConstraints", "resourceRules")[0]))
			last["apiGroups"], last["resources"] = []any{c.Group}, nil
			rules = append(rules, last)
		}
		last["resources"] = append(jsonvalue.List(last, "resources"), c.Resource)
	}
	described["matchConstraints"] = jsonvalue.With(spec["matchConstraints"], []string{"resourceRules"}, rules)
	return map[string]any{"targets": targets, "spec": described}
}

package clusterpolicy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// noteAutogen adds the migration notes of a policy that has autogen rules.
func (c *compiler) noteAutogen(source eval.Source, spec *kyverno.PolicySpec, rules []*rule) {
	decoded, _ := jsonops.Decode(source.Spec)
	path := field.NewPath("spec")
	note := func(text string) {
		if text != "" && len(c.program.Differences) < maxProblems {
			c.program.Differences = append(c.program.Differences, text)
		}
	}
	// Kyverno needs one bare kind anywhere in the policy.
	hasBareKind := slices.ContainsFunc(spec.Rules, func(w kyverno.Rule) bool {
		return slices.ContainsFunc(filtersOf(&w), func(f kyverno.Filter) bool { return slices.ContainsFunc(f.Resources.Kinds, isBareWorkload) })
	})
	for i, r := range rules {
		switch at := path.Child("rules").Index(i); {
		case r.effect != nil || !slices.ContainsFunc(r.match.filters, filter.namesPod):
		case !hasBareKind:
			note(at.Child("match").String() + ": the rule also covers Pod controllers, and Kyverno does not if the kind Pod has a version")
		case r.exclude.namesKinds() && !slices.ContainsFunc(r.exclude.filters, filter.namesPod):
			note(at.Child("exclude").String() + ": the rule also covers the Pod controllers that are not excluded, and Kyverno covers none")
		default:
			note(spellingNote(ruleAt(decoded, i), at))
		}
	}
	first := ""
	autogen.Respell(jsonvalue.Get(decoded, "webhookConfiguration"), path.Child("webhookConfiguration"), nil, func(read autogen.Read) {
		if read.Inherited == "" {
			first = cmp.Or(first, read.Note())
		}
	})
	note(first)
}

func isBareWorkload(kind string) bool {
	_, isController := autogen.TemplateOf(kind)
	return isController || kind == "Pod"
}

func spellingNote(written any, path *field.Path) (note string) {
	respellRule(written, path, nil, func(read autogen.Read) {
		at := read.Path.String()
		inMessage := strings.HasSuffix(at, ".message") || strings.HasSuffix(at, ".messageExpression")
		if note == "" && !read.Moved && !inMessage {
			note = read.Note()
		}
	})
	return note
}

// respellRule is autogen.Respell for a rule, whose patterns and merges move into the template too.
func respellRule(written any, path *field.Path, template []string, visit func(autogen.Read)) map[string]any {
	respelt := jsonvalue.Object(autogen.Respell(written, path, template, visit))
	for _, name := range []string{"validate", "mutate"} {
		nestBlock(jsonvalue.Object(respelt, name), path.Child(name), template, visit)
	}
	return respelt
}

func nestBlock(block map[string]any, path *field.Path, template []string, visit func(autogen.Read)) {
	nest := func(document any, at *field.Path) any {
		visitOutsideTemplate(jsonvalue.Object(document), at, visit)
		return jsonvalue.With(nil, template, document)
	}
	if merge := block["patchStrategicMerge"]; merge != nil {
		block["patchStrategicMerge"] = nest(merge, path.Child("patchStrategicMerge"))
	}
	// A loop's patterns are about its elements, unless it says otherwise.
	if block["list"] == nil || block["elementScope"] == false {
		if one := block["pattern"]; one != nil {
			block["pattern"] = nest(one, path.Child("pattern"))
		}
		patterns := jsonvalue.List(block, "anyPattern")
		for i := range patterns {
			patterns[i] = nest(patterns[i], path.Child("anyPattern").Index(i))
		}
	}
	for i, loop := range jsonvalue.List(block, "foreach") {
		nestBlock(jsonvalue.Object(loop), path.Child("foreach").Index(i), template, visit)
	}
}

// visitOutsideTemplate finds the fields of a pattern or merge that a Pod does not get from a template.
func visitOutsideTemplate(document map[string]any, path *field.Path, visit func(autogen.Read)) {
	for _, key := range slices.Sorted(maps.Keys(document)) {
		switch _, name := pattern.ParseKey(key); name {
		case "spec":
		case "metadata":
			for _, inner := range slices.Sorted(maps.Keys(jsonvalue.Object(document, key))) {
				if _, name := pattern.ParseKey(inner); name != "labels" && name != "annotations" {
					visit(autogen.Read{Path: path, Text: "metadata." + name})
				}
			}
		default:
			visit(autogen.Read{Path: path, Text: name})
		}
	}
}

// DescribeAutogen returns status.autogen.rules: each autogen rule as someone would write it for the
// controllers. Where that would not be exact, a rule has only its name, match and exclude.
func DescribeAutogen(info *policy.Info, spec map[string]any, withBodies bool) []any {
	sources := map[string]map[string]any{}
	for _, written := range jsonvalue.List(spec, "rules") {
		if slices.ContainsFunc(writtenFilters(jsonvalue.Get(written, "match")), writesPod) {
			name := jsonvalue.String(written, "name")
			sources[policy.AutogenName(policy.AutogenPrefix, name)], sources[policy.AutogenName(policy.AutogenCronJobPrefix, name)] = jsonvalue.Object(written), jsonvalue.Object(written)
		}
	}
	var rules []any
	for _, r := range info.Rules {
		if r.Autogen && len(r.Targets) > 0 {
			rules = append(rules, describeRule(sources[r.Name], r, withBodies))
		}
	}
	return rules
}

func describeRule(written map[string]any, r policy.Rule, withBody bool) map[string]any {
	described := map[string]any{}
	if withBody {
		exact := true
		respelt := respellRule(written, nil, controllerOf(r.Targets[0]).Template, func(read autogen.Read) { exact = exact && read.IsPlain() })
		if exact {
			described = withDefaults(respelt)
		}
	}
	described["name"] = r.Name
	for _, name := range []string{"match", "exclude"} {
		if block := jsonvalue.Object(written, name); block != nil {
			described[name] = describeMatch(block, jsonvalue.Strings(r.ControllerKinds()), name == "match")
		}
	}
	return described
}

// withDefaults spells out what our CRDs leave unset.
func withDefaults(r map[string]any) map[string]any {
	if r["skipBackgroundRequests"] == nil {
		r["skipBackgroundRequests"] = true
	}
	if validate := jsonvalue.Object(r, "validate"); len(validate) > 0 && validate["allowExistingViolations"] == nil {
		validate["allowExistingViolations"] = true
	}
	return r
}

func describeMatch(block map[string]any, kinds []any, dropOtherKinds bool) map[string]any {
	forControllers := func(f any) any {
		if !writesPod(f) {
			return f
		}
		return jsonvalue.With(f, []string{"resources", "kinds"}, kinds)
	}
	described := map[string]any{"resources": map[string]any{}}
	maps.Copy(described, jsonvalue.Object(forControllers(block)))
	for _, name := range []string{"any", "all"} {
		var filters []any
		for _, f := range jsonvalue.List(block, name) {
			if !dropOtherKinds || name == "all" || writesPod(f) || len(jsonvalue.List(f, "resources", "kinds")) == 0 {
				filters = append(filters, forControllers(f))
			}
		}
		if filters != nil {
			described[name] = filters
		}
	}
	return described
}

func writtenFilters(block any) []any {
	return slices.Concat(jsonvalue.List(block, "any"), jsonvalue.List(block, "all"), []any{block})
}

func writesPod(f any) bool {
	return slices.ContainsFunc(jsonvalue.List(f, "resources", "kinds"), func(text any) bool {
		kind, err := parseKind(jsonvalue.String(text))
		return err == nil && isPod(kind)
	})
}

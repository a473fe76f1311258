package exempt

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// maxPrefix leaves room for what controllers add to a name, for which they cut a long one.
const maxPrefix = 40

// grant is the content of one exception of kyverno.io.
type grant struct {
	// ruleNames is by the policy's key.
	ruleNames map[string][]string
	rules     []*policy.Rule
	waivers   []waiver
}

// kyvernoExceptions gives each podSecurity rule an exception of its own, since waivers hold for all the rules of one.
func kyvernoExceptions(w *workload, failures []policy.Result, options Options) (exceptions []map[string]any, _ error) {
	grants := map[string]*grant{}
	for _, failure := range failures {
		rules, err := rulesFor(w, failure)
		if err != nil {
			return nil, err
		}
		key, waivers := "", waiversFor(failure)
		if len(waivers) > 0 {
			key = failure.Policy.Key() + " " + rules[0].Name
		}
		g := cmp.Or(grants[key], &grant{ruleNames: map[string][]string{}})
		g.rules, g.waivers, grants[key] = append(g.rules, rules...), append(g.waivers, waivers...), g
		for _, rule := range rules {
			g.ruleNames[failure.Policy.Key()] = append(g.ruleNames[failure.Policy.Key()], asPattern(rule.Name))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(grants)) {
		exceptions = append(exceptions, grants[key].exception(w, options))
	}
	return exceptions, nil
}

// rulesFor returns the rule that failed, as it is written and as autogen copies it for the workload's controllers.
func rulesFor(w *workload, failure policy.Result) ([]*policy.Rule, error) {
	info := failure.Policy
	family := info.AutogenFamily(failure.Rule.Name)
	if len(family) == 0 {
		family = []*policy.Rule{failure.Rule}
	}
	rules := slices.DeleteFunc(slices.Clone(family), func(rule *policy.Rule) bool {
		return rule.Name != failure.Rule.Name && !slices.ContainsFunc(w.members, func(m member) bool { return m.isTargetOf(rule) })
	})
	for _, rule := range rules {
		named := 0
		for i := range info.Rules {
			if wildcard.Match(asPattern(rule.Name), info.Rules[i].Name) {
				named++
			}
		}
		if named > 1 {
			return nil, fmt.Errorf("an exception cannot name the rule %q of %q without naming another; rename one of them", rule.Name, info.Key())
		}
	}
	return rules, nil
}

func (g *grant) exception(w *workload, options Options) map[string]any {
	var excepted, filters, anyOf, allOf []any
	for _, key := range slices.Sorted(maps.Keys(g.ruleNames)) {
		excepted = append(excepted, map[string]any{"policyName": key, "ruleNames": sortedSet(g.ruleNames[key])})
	}
	members := w.judgedBy(g.rules)
	for _, m := range members {
		filters = append(filters, w.filterFor(m))
		anyOf = append(anyOf, holds(w.jmesPathFor(m)))
	}
	spec := map[string]any{"exceptions": excepted, "match": map[string]any{"any": filters}}
	conditions := map[string]any{}
	if only := members[0]; len(members) > 1 || only.name == "" || asPattern(only.name) != only.name || wildcard.Has(only.name+only.kind.Kind) {
		conditions["any"] = anyOf
	}
	if w.username != "" {
		allOf = append(allOf, holds("request.userInfo.username == "+jmesPathText(w.username)))
		spec["background"] = false
	}
	if len(g.waivers) > 0 {
		spec["podSecurity"] = waiverValues(g.waivers)
	}
	conditions["all"], spec["conditions"] = allOf, conditions
	exception := newException(kyvernoGroup+"/v2", w, spec, options)
	// This group has no field for an expiry, and a TTL label would end nothing while the cleanup service is off.
	conditions["all"] = append(allOf, holds("time_before(time_now_utc(), '"+timestamp(options.Expires)+"')"))
	return exception
}

// filterFor selects a little more than the member, and leaves the rest to a condition.
func (w *workload) filterFor(m member) map[string]any {
	kind := m.kind.Group + "/*/" + path.Join(m.kind.Kind, w.subresource)
	if m.kind.Group == "" {
		// Without the first slash it would be any group.
		kind = "/v1/" + path.Join(m.kind.Kind, w.subresource)
	}
	var operations []any
	for _, operation := range w.operations {
		operations = append(operations, string(operation))
	}
	resources := map[string]any{"kinds": []any{kind}, "operations": operations}
	if w.namespace != "" {
		resources["namespaces"] = []any{w.namespace}
	}
	switch {
	case m.name != "":
		resources["names"] = []any{asPattern(m.name)}
	case m.prefix != "":
		resources["names"] = []any{asPattern(strings.ToValidUTF8(m.prefix[:min(len(m.prefix), maxPrefix)], "")) + "*"}
	}
	return map[string]any{"resources": resources}
}

func (w *workload) jmesPathFor(m member) string {
	// Between braces, request.object is the old object of a deletion.
	const metadata = "request.object.metadata."
	if w.subresource != "" {
		return fmt.Sprintf("request.resource.resource == %s && request.name == %s", jmesPathText(w.resource), jmesPathText(m.name))
	}
	isKind := "request.kind.kind == " + jmesPathText(m.kind.Kind) + " && "
	switch {
	case m.name != "":
		return isKind + "(" + metadata + "name || '') == " + jmesPathText(m.name)
	case m.generateName != "":
		return isKind + "(" + metadata + "generateName || '') == " + jmesPathText(m.generateName)
	}
	o := m.owner
	inGroup := "starts_with(apiVersion, " + jmesPathText(o.kind.Group+"/") + ")"
	if o.kind.Group == "" {
		inGroup = "apiVersion == 'v1'"
	}
	owners := fmt.Sprintf("(%sownerReferences || `[]`)[?kind == %s && %s", metadata, jmesPathText(o.kind.Kind), inGroup)
	switch {
	case o.pattern != "":
		return isKind + fmt.Sprintf("length(%s && regex_match('^%s$', name)]) > `0`", owners, o.pattern)
	case o.hashLabel != "":
		return isKind + fmt.Sprintf("contains(%s].name, join('-', [%s, %slabels.%q || '']))", owners, jmesPathText(o.name), metadata, o.hashLabel)
	default:
		return isKind + fmt.Sprintf("contains(%s].name, %s)", owners, jmesPathText(o.name))
	}
}

// holds compares inside JMESPath, because the operators read text as wildcards, numbers and durations.
func holds(expression string) map[string]any {
	return map[string]any{"key": "{{ " + expression + " }}", "operator": "Equals", "value": true}
}

// jmesPathText encodes what is not plain, since no escape keeps braces from being read as a variable.
func jmesPathText(text string) string {
	if plainText.MatchString(text) {
		return "'" + text + "'"
	}
	return "base64_decode('" + base64.StdEncoding.EncodeToString([]byte(text)) + "')"
}

// asPattern returns the narrowest wildcard pattern for text. Wildcards have no escapes, and {{ is refused in names.
func asPattern(text string) string {
	return strings.NewReplacer("*", "?", "{", "?").Replace(text)
}

func sortedSet(items []string) []any {
	return jsonvalue.Strings(slices.Compact(slices.Sorted(slices.Values(items))))
}

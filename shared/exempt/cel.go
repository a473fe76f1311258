package exempt

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// celException is one exception for all the policies, since those of policies.kyverno.io have no rules to choose from.
func celException(w *workload, failures []policy.Result, options Options) map[string]any {
	var rules []*policy.Rule
	policies := map[string]*policy.Info{}
	for _, failure := range failures {
		info := failure.Policy
		policies[info.Kind.Kind+" "+info.Name] = info
		for i := range info.Rules {
			rules = append(rules, &info.Rules[i])
		}
	}
	var refs, conditions []any
	for _, key := range slices.Sorted(maps.Keys(policies)) {
		refs = append(refs, map[string]any{"kind": policies[key].Kind.Kind, "name": policies[key].Name})
	}
	require := func(name, expression string) {
		conditions = append(conditions, map[string]any{"name": name, "expression": expression})
	}
	if w.namespace != "" {
		// The engine recognizes this spelling, and spends nothing on the exception in other namespaces.
		require("namespace", "request.namespace == "+celText(w.namespace))
	}
	var operations, alternatives []string
	for _, operation := range w.operations {
		operations = append(operations, celText(string(operation)))
	}
	require("operation", "request.operation in ["+strings.Join(operations, ", ")+"]")
	for _, m := range w.judgedBy(rules) {
		alternatives = append(alternatives, w.celFor(m))
	}
	require("workload", strings.Join(alternatives, " ||\n"))
	if w.username != "" {
		require("user", "request.userInfo.username == "+celText(w.username))
	}
	spec := map[string]any{"policyRefs": refs, "matchConditions": conditions}
	exception := newException(celGroup+"/v1", w, spec, options)
	spec["expiresAt"] = timestamp(options.Expires)
	return exception
}

func (w *workload) celFor(m member) string {
	if w.subresource != "" {
		return fmt.Sprintf("request.resource.group == %s && request.resource.resource == %s && request.?subResource.orValue('') == %s && request.name == %s",
			celText(m.kind.Group), celText(w.resource), celText(w.subresource), celText(m.name))
	}
	metadata := "object.metadata."
	if w.operations[0] == policy.Delete {
		metadata = "oldObject.metadata."
	}
	isKind := fmt.Sprintf("request.kind.group == %s && request.kind.kind == %s && %s", celText(m.kind.Group), celText(m.kind.Kind), metadata)
	switch {
	case m.name != "":
		return isKind + "?name.orValue('') == " + celText(m.name)
	case m.generateName != "":
		return isKind + "?generateName.orValue('') == " + celText(m.generateName)
	}
	o := m.owner
	inGroup, isNamed := "o.apiVersion.startsWith("+celText(o.kind.Group+"/")+")", "o.name == "+celText(o.name)
	if o.kind.Group == "" {
		inGroup = "o.apiVersion == 'v1'"
	}
	switch {
	case o.pattern != "":
		isNamed = "o.name.matches('^" + o.pattern + "$')"
	case o.hashLabel != "":
		isNamed = fmt.Sprintf("o.name == %s + %s?labels[?%s].orValue('')", celText(o.name+"-"), metadata, celText(o.hashLabel))
	}
	return isKind + fmt.Sprintf("?ownerReferences.orValue([]).exists(o, o.kind == %s && %s && %s)", celText(o.kind.Kind), inGroup, isNamed)
}

func celText(text string) string {
	if plainText.MatchString(text) {
		return "'" + text + "'"
	}
	// CEL has all the escapes that Go writes.
	return strconv.QuoteToASCII(text)
}

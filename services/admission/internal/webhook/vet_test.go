package webhook

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

type everyRight struct{}

func (everyRight) May(context.Context, authorcheck.User, string, kube.Ref) (bool, error) {
	return true, nil
}

func TestOnlyTheWriteThatAddsASlipIsRefused(t *testing.T) {
	const (
		sound   = "{name: sound, match: {resources: {kinds: [Pod]}}, validate: {deny: {}}}"
		slip    = "{name: slip, match: {resources: {kinds: [Pod]}}, validate: {pattern: {+(a): b}}}"
		broken  = "{name: broken, match: {resources: {kinds: [Pod]}}, validate: {patern: {}}}"
		makes   = "{name: makes, match: {resources: {kinds: [Pod]}}, generate: {apiVersion: v1, kind: Secret, namespace: shop, name: a, synchronize: true, data: {}}}"
		off     = "admission: false, background: false"
		anchor  = "the anchor +() is for mutation"
		unmoved = "no synchronization will be performed to the old target"
	)
	policyOf := func(spec string, rules ...string) string {
		return yamlToJSON(t, fmt.Sprintf("{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [%s], %s}}", strings.Join(rules, ", "), spec))
	}
	generator := func(changes ...string) string { return policyOf("", strings.NewReplacer(changes...).Replace(makes)) }
	r := newRig(t)
	r.config.Cluster = everyRight{}
	for name, c := range map[string]struct{ old, next, want, warning string }{
		"a new policy":             {"", policyOf("", slip), anchor, ""},
		"a new rule":               {policyOf("", sound), policyOf("", sound, slip), anchor, ""},
		"the same slip again":      {policyOf("", slip), policyOf("", slip, strings.Replace(slip, "slip", "twin", 1)), anchor, anchor},
		"applied again":            {policyOf("", slip), policyOf("", slip), "allowed", ""},
		"a rule before the slip":   {policyOf("", slip), policyOf("validationFailureAction: Enforce", sound, slip), "allowed", anchor},
		"another rule repaired":    {policyOf("", broken, slip), policyOf("", sound, slip), "allowed", anchor},
		"created switched off":     {"", policyOf(off, sound), "would never run", ""},
		"switched off":             {policyOf("", sound), policyOf(off, sound), "allowed", "would never run"},
		"the scope from discovery": {"", generator("Secret", "Node"), "takes no namespace", ""},

		"other data":               {generator(), generator("data: {}", "data: {type: a}"), "allowed", ""},
		"another object":           {generator(), generator("name: a", "name: b"), "allowed", unmoved},
		"a renamed rule":           {generator(), generator("makes", "builds"), "rules[0].name: Forbidden: the field is immutable", ""},
		"renamed, with orphaning":  {generator(), generator("makes", "builds", "data:", "orphanDownstreamOnPolicyDelete: true, data:"), "allowed", ""},
		"a replaced rule":          {generator(), generator("makes", "builds", "name: a", "name: b"), "allowed", ""},
		"other triggers":           {generator(), generator("Pod", "ConfigMap", "name: a", "name: b"), "rules[0].match: Forbidden", unmoved},
		"a precondition":           {generator(), generator("generate:", "preconditions: [], generate:"), "rules[0].preconditions: Forbidden", ""},
		"fewer triggers":           {generator(), generator("[Pod]", "[Pod], namespaces: [a]"), "allowed", "loosens"},
		"no longer synchronized":   {generator(), generator("Pod", "ConfigMap", "true", "false"), "allowed", ""},
		"a broken match, repaired": {generator("Pod", "apps/Pod"), generator(), "allowed", ""},
	} {
		review := reviewOf("CREATE", "ClusterPolicy", c.next)
		if c.old != "" {
			review = reviewOf("UPDATE", "ClusterPolicy", c.next, `"oldObject":`+c.old)
		}
		got := r.ask(webhookplan.CheckPath, review)
		warnings := strings.Join(got.Warnings, "; ")
		if !strings.Contains(outcomeOf(got), c.want) || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s: got %q with the warnings %q", name, outcomeOf(got), warnings)
		}
	}
}

func TestAWildcardCoversOnlyItsOwnGroupAndSubresource(t *testing.T) {
	broken := func(kind string) string {
		return yamlToJSON(t, "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {validationFailureAction: Enforce, "+
			"rules: [{name: r, match: {resources: {kinds: ['"+kind+"']}}, validate: {patern: {}}}]}}")
	}
	r := newRig(t)
	for _, c := range []struct{ old, next, want string }{
		{"apps/v1/*", "batch/v1/Job", "is invalid"},
		{"apps/v1/*", "apps/v1/Deployment/scale", "is invalid"},
		{"apps/v1/*", "apps/v1/Deployment", "allowed"},
		{"*", "Pod", "allowed"},
	} {
		got := outcomeOf(r.ask(webhookplan.CheckPath, reviewOf("UPDATE", "ClusterPolicy", broken(c.next), `"oldObject":`+broken(c.old))))
		if !strings.Contains(got, c.want) {
			t.Errorf("from %s to %s: got %q, want %q", c.old, c.next, got, c.want)
		}
	}
}

package webhook

import (
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
)

func refusesPodsTwice(kind, metadata, action string) string {
	return `{apiVersion: kyverno.io/v1, kind: ` + kind + `, metadata: {` + metadata + `}, spec: {validationFailureAction: ` + action + `, rules: [
  {name: host-pid, match: {resources: {kinds: [Pod]}}, validate: {deny: {}}}, {name: other, match: {resources: {kinds: [Pod]}}, validate: {deny: {}}}]}}`
}

func TestCheckWarnsOfAnExceptionThatWouldDoNothing(t *testing.T) {
	r := newRig(t, refusesPodsTwice("ClusterPolicy", "name: baseline", "Enforce"), refusesPodsTwice("Policy", "name: private, namespace: bank", "Enforce"),
		catalogtest.Validating("signed", "pods", "false"))
	naming := func(policyName, ruleNames string) string {
		return `kyverno.io/v2, spec: {exceptions: [{policyName: ` + policyName + `, ruleNames: [` + ruleNames + `]}], match: {resources: {kinds: [Pod], namespaces: [bank]}}}`
	}
	const unhonoured = `this PolicyException has no effect: namespace "shop" is not in admission's --exception-namespaces`
	for _, c := range []struct {
		namespace, rest string
		want            []string
	}{
		{"trusted", naming("baseline", "host-pid, autogen-host-pid, 'autogen-cronjob-*'"), nil},
		{"trusted", naming("baselin", "host-pid"), []string{`no ClusterPolicy is named "baselin"; did you mean "baseline"?`}},
		{"trusted", naming("baseline", "hostpid, autogen-host-pdi, autogen-xyz"), []string{
			`ClusterPolicy "baseline" has no rule "hostpid"; did you mean "host-pid"?`,
			`ClusterPolicy "baseline" has no rule "autogen-host-pdi"; did you mean "autogen-host-pid"?`,
			`ClusterPolicy "baseline" has no rule "autogen-xyz"`,
		}},
		{"trusted", naming("private", "other"), []string{`no ClusterPolicy is named "private"; did you mean "bank/private"?`}},
		{"trusted", naming("signed", "'*'"), []string{`no ClusterPolicy is named "signed"; did you mean the ValidatingPolicy "signed", which an exception of kyverno.io cannot cover?`}},
		{"trusted", "policies.kyverno.io/v1, spec: {policyRefs: [{kind: DeletingPolicy, name: old}, {kind: ValidatingPolicy, name: singed}], expiresAt: '2020-01-01T00:00:00Z'}", []string{
			"this PolicyException has no effect: it expired on 2020-01-01T00:00:00Z", `no ValidatingPolicy is named "singed"; did you mean "signed"?`,
		}},
		{"shop", naming("baselin", "other"), []string{unhonoured, `no ClusterPolicy is named "baselin"; did you mean "baseline"?`}},
		{"shop", naming("private", "other"), []string{unhonoured}},
		{"shop", naming("bank/private", "othr"), []string{unhonoured}},
	} {
		exception, err := yaml.YAMLToJSON([]byte("{kind: PolicyException, metadata: {name: e, namespace: " + c.namespace + "}, apiVersion: " + c.rest + "}"))
		if err != nil {
			t.Fatal(err)
		}
		if got := r.ask(webhookplan.CheckPath, reviewOf("CREATE", "PolicyException", string(exception))); !got.Allowed || !slices.Equal(got.Warnings, c.want) {
			t.Errorf("%s in %s:\n got %q\nwant %q", c.rest, c.namespace, got.Warnings, c.want)
		}
	}
}

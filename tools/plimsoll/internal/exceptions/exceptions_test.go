package exceptions

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/live/livetest"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

const stored = `
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: baseline}, spec: {rules: [
  {name: host-pid, match: {resources: {kinds: [Pod]}}, validate: {pattern: {spec: {=(hostPID): false}}}}]}}
---
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: others}, spec: {rules: [
  {name: exec, match: {resources: {kinds: [Pod/exec]}}, validate: {deny: {}}},
  {name: delete, match: {resources: {kinds: [Pod], operations: [DELETE]}}, validate: {deny: {}}},
  {name: label, match: {resources: {kinds: [Pod]}}, mutate: {patchStrategicMerge: {metadata: {labels: {a: b}}}}}]}}
---
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: looks-up}, spec: {rules: [
  {name: r, match: {resources: {kinds: [Pod]}}, context: [{name: c, apiCall: {urlPath: /api/v1/namespaces/shop/configmaps/c, default: {}}}],
   validate: {deny: {conditions: [{key: "{{ c.data.closed || 'no' }}", operator: Equals, value: "yes"}]}}}]}}
---
{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: sweep}, spec: {schedule: "0 * * * *", match: {any: [{resources: {kinds: [Pod]}}]}}}
---
{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: no-host-pid}, spec: {validations: [{expression: "!has(object.spec.hostPID)"}],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: agent, namespace: shop}, spec: {hostPID: true}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}, spec: {}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-old, namespace: shop, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: u}]},
  spec: {replicas: 0, template: {spec: {hostPID: true}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly, namespace: shop}, spec: {jobTemplate: {spec: {template: {spec: {hostPID: true}}}}}}
---
`

func naming(policyName, rule, resources string) string {
	return fmt.Sprintf(`{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: exceptions},
  spec: {exceptions: [{policyName: %s, ruleNames: [%q]}], match: {resources: {%s}}}}`, policyName, rule, resources)
}

func when(expression, fields string) string {
	return fmt.Sprintf(`{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e, namespace: exceptions},
  spec: {policyRefs: [{kind: ValidatingPolicy, name: no-host-pid}], matchConditions: [{name: c, expression: %q}], %s}}`, expression, fields)
}

func review(t *testing.T, exceptions string, forbidden ...string) *Report {
	t.Helper()
	cluster := livetest.New(t, stored+exceptions)
	cluster.Forbidden = forbidden
	return Review(t.Context(), Config{
		Cluster: cluster, APIs: discovery.NewIndex(cluster.Discovery), Env: policy.Env{Objects: cluster},
		Honoured: &settings.Namespaces{"exceptions"}, Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Soon: 14 * 24 * time.Hour,
	})
}

func TestFindings(t *testing.T) {
	const isAgent = "object.metadata.name == 'agent'"
	inShop := func(document string) string {
		return strings.Replace(document, "namespace: exceptions", "namespace: shop", 1)
	}
	for _, c := range []struct{ exception, want string }{
		{naming("baseline", "*", "names: [agent]"), "used []"},
		{naming("baseline", "host-pid", "kinds: [Pod], names: [nightly-*], namespaces: [shop]"), "used []"},
		{naming("baseline", "*", "namespaceSelector: {matchLabels: {tier: gold}}"), "used []"},
		{naming("baseline", "*", "names: [web*]"), "unused [{unused every object that it selects passes without it}]"},
		{naming("baseline", "*", "names: [agent], namespaces: [bank]"), "unused [{unused it selects no object in the cluster}]"},
		{naming("baselin", "*", "names: [agent]"), `unused [{unknown-policy no ClusterPolicy is named "baselin"; did you mean "baseline"?}]`},
		{naming("baseline", "hostpid", "names: [agent]"), `unused [{unknown-rule ClusterPolicy "baseline" has no rule "hostpid"; did you mean "host-pid"?}]`},
		{naming("baseline", "*", ""), "unknown [{invalid spec.match: Required value: an exception must match something}]"},
		{inShop(naming("baseline", "*", "names: [agent]")), `unknown [{not-honoured the namespace "shop" is not in admission's --exception-namespaces}]`},
		{when(isAgent, "expiresAt: '2030-02-01T00:00:00Z'"), "used []"},
		{when(isAgent, "expiresAt: '2030-01-10T00:00:00Z'"), "used [{expiring expires on 2030-01-10T00:00:00Z}]"},
		{when(isAgent, "expiresAt: '2030-01-01T00:00:00Z'"), "unknown [{expired expired on 2030-01-01T00:00:00Z}]"},
		{strings.Replace(when(isAgent, ""), "name: e,", "name: e, labels: {cleanup.kyverno.io/ttl: '2029-12-01'},", 1),
			"used [{expired its TTL ran out on 2029-12-01T00:00:00Z, but it applies until it is deleted}]"},
		{when("request.operation in ['CREATE', 'UPDATE'] && object.metadata.name == 'gone'", ""), "unused [{unused it selects no object in the cluster}]"},
		{when("object.metadata.labels.gone == 'yes'", ""), "unused [{unused it selects no object in the cluster}]"},

		// No stored object shows whether these are used.
		{when("request.userInfo.username == 'alice'", ""), "unknown []"},
		{when("request.operation == 'UPDATE'", ""), "unknown []"},
		{when("request.operation != 'CREATE'", ""), "unknown []"},
		{when("request.operation == (object.metadata.name == 'gone' ? 'CREATE' : 'UPDATE')", ""), "unknown []"},
		{when("resource.Get('v1', 'configmaps', 'shop', 'c').data.open == 'yes'", ""), "unknown []"},
		{naming("others", "exec", "kinds: [Pod/exec], names: [web]"), "unknown []"},
		{naming("others", "delete", "names: [web]"), "unknown []"},
		{naming("others", "label", "names: [web]"), "unknown []"},
		{inShop(naming("sweep", "*", "names: [gone]")), "unknown []"},
	} {
		report := review(t, c.exception)
		if e := report.Exceptions[0]; fmt.Sprint(e.Use, " ", e.Findings) != c.want || len(report.Gaps) > 0 {
			t.Errorf("%s\n got %+v %q\nwant %s", c.exception, e, report.Gaps, c.want)
		}
	}
}

func TestWhatCannotBeReadIsNeverCalledUnused(t *testing.T) {
	for forbidden, exception := range map[string]string{
		"pods":            naming("baseline", "*", "names: [gone]"),
		"cronjobs":        naming("baseline", "host-pid", "names: [gone], namespaces: [shop]"),
		"namespaces":      naming("baseline", "*", "namespaceSelector: {matchLabels: {tier: none}}"),
		"clusterpolicies": naming("baseline", "*", "names: [gone]"),
		"configmaps":      naming("looks-up", "r", "names: [web]"),
	} {
		if e := review(t, exception).Exceptions[0]; e.Use != IsUnused {
			t.Errorf("with the right to read %s: got %+v", forbidden, e)
		}
		report := review(t, exception, forbidden)
		if e := report.Exceptions[0]; e.Use != IsUnknown || len(e.Findings) > 0 || !strings.Contains(fmt.Sprint(report.Gaps), forbidden) {
			t.Errorf("without the right to read %s: got %+v and the gaps %q", forbidden, e, report.Gaps)
		}
	}
}

func TestText(t *testing.T) {
	var out strings.Builder
	p := terminal.NewPrinter(&out, false)
	review(t, naming("baseline", "*", "names: [gone]")+"\n---\n"+when("request.userInfo.username == 'alice'", "")).Text(p, false)
	const want = `NAMESPACE   NAME  GROUP       STATE   DETAIL
exceptions  e     kyverno.io  unused  it selects no object in the cluster

exceptions: 2, need attention: 1, use not known: 1 (--all says why)
`
	if err := p.Flush(); err != nil || out.String() != want {
		t.Errorf("got %v and\n%s", err, out.String())
	}
}

func TestTextSaysThatItIsIncomplete(t *testing.T) {
	var out strings.Builder
	p := terminal.NewPrinter(&out, false)
	review(t, naming("baseline", "*", "names: [gone]"), "policyexceptions").Text(p, false)
	if err := p.Flush(); err != nil || out.String() != "exceptions: 0, need attention: 0\nThis list is incomplete, so there may be more.\n" {
		t.Errorf("got %v and\n%s", err, out.String())
	}
}

func TestWhatAControllerWillMakeNeedsItsException(t *testing.T) {
	const more = `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: new, namespace: shop}, spec: {template: {spec: {hostPID: true}}}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: set, namespace: shop}, spec: {replicas: 0, template: {spec: {hostPID: true}}}}
---
{apiVersion: v1, kind: ReplicationController, metadata: {name: legacy, namespace: shop}, spec: {replicas: 0, template: {spec: {hostPID: true}}}}
---
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: made}, spec: {rules: [
  {name: r, match: {resources: {kinds: [Job, ReplicaSet]}}, validate: {pattern: {spec: {template: {spec: {hostPID: false}}}}}}]}}
---
`
	for _, exception := range []string{
		naming("baseline", "host-pid", "kinds: [Pod], names: [set-*]"), naming("baseline", "host-pid", "kinds: [Pod], names: [legacy-*]"),
		naming("made", "r", "kinds: [Job], names: [nightly-*]"), naming("made", "r", "kinds: [ReplicaSet], names: [new-*]"),
	} {
		if e := review(t, more+exception).Exceptions[0]; e.Use != IsUsed {
			t.Errorf("%s\n got %+v", exception, e)
		}
	}
}

func TestAControllerIsNamedBeforeItsPod(t *testing.T) {
	const agent = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: agent, namespace: shop}, spec: {template: {spec: {hostPID: true}}}}\n---\n"
	if got := review(t, agent+naming("baseline", "*", "names: [agent*]")).Exceptions[0].UseReason; got != `Deployment shop/agent would fail "baseline"` {
		t.Error(got)
	}
}

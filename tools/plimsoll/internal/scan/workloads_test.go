package scan

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/installed"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/live/livetest"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

func defaultFlags() *installed.Flags {
	flags := &installed.Flags{}
	flags.Register(pflag.NewFlagSet("", pflag.ContinueOnError))
	return flags
}

func TestFindingsAreGroupedAndMarked(t *testing.T) {
	cluster := livetest.New(t, strings.NewReplacer("SPEC", "spec: {hostPID: true}", "OWNER", "controller: true, apiVersion: apps/v1").Replace(`
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {template: {SPEC}}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-1, namespace: shop, ownerReferences: [{OWNER, kind: Deployment, name: web, uid: web}]}, spec: {template: {SPEC}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web-1-a, namespace: shop, ownerReferences: [{OWNER, kind: ReplicaSet, name: web-1, uid: web-1}]}, SPEC}
---
{apiVersion: v1, kind: Pod, metadata: {name: dns, namespace: kube-system, labels: {team: a}}, SPEC}
---
{apiVersion: v1, kind: Pod, metadata: {name: static, namespace: shop, labels: {team: a}, annotations: {kubernetes.io/config.mirror: x},
  ownerReferences: [{controller: true, apiVersion: v1, kind: Node, name: node, uid: node}]}, SPEC}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: stored}
spec:
  rules: [{name: r, match: {resources: {kinds: [Pod]}}, mutate: {patchStrategicMerge: {metadata: {labels: {team: a}}}}}]
`))
	documents, err := manifest.Parse("p.yaml", []byte(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: p}
spec:
  background: false
  rules:
    - {name: pid, match: {resources: {kinds: [Pod]}}, validate: {pattern: {spec: {=(hostPID): false}}}}
    - {name: team, match: {resources: {kinds: [Pod]}}, validate: {pattern: {metadata: {labels: {team: "?*"}}}}}
    - {name: user, match: {resources: {kinds: [Pod]}}, validate: {deny: {conditions: [{key: "{{request.userInfo.username}}", operator: Equals, value: eve}]}}}
`))
	if err != nil {
		t.Fatal(err)
	}
	policies, _ := input.Compile(documents)
	findings := Run(t.Context(), Config{Policies: policies, Cluster: cluster, Discovery: cluster.Discovery, Installation: defaultFlags(), Progress: &Progress{Out: io.Discard}})
	var out strings.Builder
	p := terminal.NewPrinter(&out, false)
	findings.Text(p, false)
	if err := p.Flush(); err != nil {
		t.Fatal(err)
	}
	workloads, _, _ := strings.Cut(out.String(), "\nPOLICY")
	if diff := cmp.Diff(`WORKLOAD             OBJECTS  RULES
Pod/kube-system/dns  1        p/pid (never intercepted: exempt namespace)
Deployment/shop/web  3        p/pid, p/team (a mutation fixes it)
Pod/shop/static      1        p/pid (never intercepted: written by a kubelet or the API server)
`, workloads); diff != "" {
		t.Error(diff)
	}
	if got := findings.Summary.String(); got != "pass: 7, fail: 8, warn: 0, error: 0, skip: 0" {
		t.Errorf("the marks have changed the results: %s", got)
	}
}

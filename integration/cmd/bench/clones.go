package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	cloneNamespaces  = 2000
	cloneSecretBytes = 2 << 10
	// newNamespaceAfter is how far into the update the new Namespace is made.
	newNamespaceAfter   = 2 * time.Second
	newNamespaceSeconds = 2
	requestsPerClone    = 2
	clonePatience       = 5 * time.Minute

	cloneRights = `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: bench-clones}, rules: [
  {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, patch, delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: bench-clones}, roleRef: {kind: ClusterRole, name: bench-clones},
  subjects: [{kind: ServiceAccount, namespace: plimsoll, name: plimsoll-background}, {kind: ServiceAccount, namespace: plimsoll, name: plimsoll-store}]}
`
	clonePolicy = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: pull-secret}, spec: {rules: [{name: clone,
  match: {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {tier: tenant}}}}]},
  generate: {apiVersion: v1, kind: Secret, namespace: "{{ request.object.metadata.name }}", name: pull,
    generateExisting: true, synchronize: true, clone: {namespace: default, name: pull}}}]}}`
)

// cloning is the workload's own cluster, whose audit log counts the requests.
type cloning struct {
	cluster    *harness.Cluster
	background *harness.Service
}

// clones has one Secret cloned to many Namespaces, changes it, and makes one more Namespace meanwhile.
func (b *bench) clones(t harness.T) {
	const name = "clones"
	if b.baseline {
		return
	}
	count := min(b.scaled(cloneNamespaces), cloneNamespaces)
	b.report.printf("\n%s: one Secret in %d Namespaces\n", name, count)
	c := cloning{cluster: b.env.NewCluster(t, harness.ClusterOptions{})}
	c.cluster.Apply(t, cloneRights)
	inParallel(t, crowdWriters, count, func(ctx context.Context, i int) error { return c.createNamespace(ctx, fmt.Sprint("team-", i)) })
	source, value := refTo("", "secrets", "default", "pull"), randomBase64(cloneSecretBytes)
	harness.Check(t, c.cluster.Client.Create(context.Background(), source, fmt.Appendf(nil, `{"metadata": {"name": "pull"}, "data": {"v": %q}}`, value), nil))
	patchSource := func(format string, args ...any) {
		harness.Check(t, c.cluster.Client.Patch(context.Background(), source, types.MergePatchType, fmt.Appendf(nil, format, args...), nil))
	}
	c.background = b.env.StartBackground(t, c.cluster, b.env.StartStore(t, c.cluster))

	began := time.Now()
	c.cluster.Apply(t, clonePolicy)
	took := c.awaitWrites(t, "create", count, began)
	c.check(t, count, value)
	all, _ := c.requests(t, began)
	b.report.printf("  made in %s, with %.2f requests each, those for the Namespace's report included\n", took, float64(all)/float64(count))

	began, value = time.Now(), randomBase64(cloneSecretBytes)
	cpu := cpuTime(t, c.background.Pid())
	patchSource(`{"data": {"v": %q}}`, value)
	// The wait shrinks with the workload, so that the update is still under way.
	time.Sleep(newNamespaceAfter * time.Duration(count) / cloneNamespaces)
	left, wait := float64(count)-c.writes(t, "update"), c.timeNewNamespace(t)
	took = c.awaitWrites(t, "update", count, began)
	c.check(t, count+1, value)
	all, _ = c.requests(t, began)
	b.report.printf("  updated in %s, with %.2f ms of CPU each; %.0f were left when the new Namespace was made\n",
		took, milliseconds(cpuTime(t, c.background.Pid())-cpu)/float64(count), left)
	b.report.atMost(name+": wait of the new Namespace", wait.Seconds(), newNamespaceSeconds, "s")
	b.report.atMost(name+": API requests for each clone", float64(all)/float64(count+1), requestsPerClone, "requests")

	began = time.Now()
	patchSource(`{"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}}}`)
	c.await(t, "the source to be read again", func() bool {
		all, _ := c.requests(t, began)
		return all > 0
	})
	c.awaitQuiet(t)
	all, writes := c.requests(t, began)
	b.report.printf("  an annotation that is not copied took %d requests; background peaked at %.0f MiB\n", all, peakMiB(t, c.background.Pid()))
	b.report.atMost(name+": a change that leaves them the same", float64(writes), 0, "writes")
}

func (c cloning) createNamespace(ctx context.Context, name string) error {
	return c.cluster.Client.Create(ctx, refTo("", "namespaces", "", ""), fmt.Appendf(nil, `{"metadata": {"name": %q, "labels": {"tier": "tenant"}}}`, name), nil)
}

func (c cloning) timeNewNamespace(t harness.T) time.Duration {
	began := time.Now()
	harness.Check(t, c.createNamespace(context.Background(), "newcomer"))
	for c.cluster.Client.Get(context.Background(), refTo("", "secrets", "newcomer", "pull"), nil) != nil {
		if time.Since(began) > clonePatience {
			t.Fatalf("the new Namespace has no clone")
		}
		time.Sleep(20 * time.Millisecond)
	}
	return time.Since(began)
}

func (c cloning) await(t harness.T, what string, holds func() bool) {
	for began := time.Now(); !holds(); time.Sleep(250 * time.Millisecond) {
		if time.Since(began) > clonePatience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (c cloning) writes(t harness.T, action string) float64 {
	return c.background.Metric(t, "plimsoll_generate_writes_total", `action="`+action+`"`)
}

// awaitWrites returns how long they took, once the service has also finished what follows from them.
func (c cloning) awaitWrites(t harness.T, action string, count int, began time.Time) time.Duration {
	c.await(t, "the clones", func() bool { return c.writes(t, action) >= float64(count) })
	defer c.awaitQuiet(t)
	return time.Since(began).Round(100 * time.Millisecond)
}

// awaitQuiet waits for two seconds in which no job is pending and no report is looked at.
func (c cloning) awaitQuiet(t harness.T) {
	since, reviews := time.Now(), 0.0
	c.await(t, "the service to be idle", func() bool {
		if now := c.background.Metric(t, "plimsoll_background_reviews_total"); now != reviews || c.background.Metric(t, "plimsoll_generate_pending") > 0 {
			since, reviews = time.Now(), now
		}
		return time.Since(since) > 2*time.Second
	})
}

// requests counts all that the service has sent since a time, apart from those for its Lease.
func (c cloning) requests(t harness.T, since time.Time) (all, writes int) {
	for _, event := range c.cluster.Audit(t, since) {
		if event.User.Username != harness.ServiceUser("background") || event.ObjectRef.Resource == "leases" {
			continue
		}
		all++
		if event.Verb != "get" && event.Verb != "list" {
			writes++
		}
	}
	return all, writes
}

func (c cloning) check(t harness.T, want int, value string) {
	found, options := 0, metav1.ListOptions{LabelSelector: "generate.kyverno.io/policy-name=pull-secret"}
	harness.Check(t, c.cluster.Client.List(context.Background(), refTo("", "secrets", "", ""), options, func(item []byte) error {
		var secret struct{ Data map[string]string }
		err := json.Unmarshal(item, &secret)
		if secret.Data["v"] == value {
			found++
		}
		return err
	}))
	if found != want {
		t.Fatalf("%d clones are current, want %d", found, want)
	}
}

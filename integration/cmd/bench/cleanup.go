package main

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	cleanupMiB = 40
	ttlSeconds = 2
	ttlProbes  = 5
	// podPatience is for each Pod, and well above what the default rate limit takes.
	podPatience = 100 * time.Millisecond

	sweepRights = `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: bench-cleanup}, rules: [
  {apiGroups: [""], resources: [pods, configmaps], verbs: [list, delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: bench-cleanup}, roleRef: {kind: ClusterRole, name: bench-cleanup},
  subjects: [{kind: ServiceAccount, namespace: plimsoll, name: plimsoll-cleanup}]}
`
	// Each takes half of the Pods: one by metadata and Namespace labels, the other by whole objects.
	sweepPolicies = `---
{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: even}, spec: {schedule: "*/5 * * * * * *",
  match: {any: [{resources: {kinds: [Pod], selector: {matchLabels: {app: web}}, namespaceSelector: {matchLabels: {tier: tenant}}}}]},
  conditions: {all: [{key: "{{ regex_match('[02468]$', target.metadata.name) }}", operator: Equals, value: true}]}}}
---
{apiVersion: policies.kyverno.io/v1, kind: DeletingPolicy, metadata: {name: odd}, spec: {schedule: "*/5 * * * * * *",
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods]}], objectSelector: {matchLabels: {app: web}}},
  conditions: [{name: odd, expression: "object.spec.securityContext.runAsUser % 2 == 1"}]}}
`
)

// sweep has two policies delete every Pod of the crowd, times TTLs meanwhile, and puts the Pods back.
func (b *bench) sweep(t harness.T) {
	const name = "sweep"
	count := b.countPods(t, crowdSelector)
	b.report.printf("\n%s: a cleanup policy and a deleting policy delete %d Pods\n", name, count)
	t.Cleanup(func() { b.restorePods(t) })
	b.cluster.Apply(t, sweepRights)
	store := b.env.StartStore(t, b.cluster)
	cleanup := b.env.LaunchCleanup(t, b.cluster, store)
	b.reportReady(t, name+": cleanup", cleanup)

	began := time.Now()
	b.cluster.Apply(t, sweepPolicies)
	deleted := func() int { return int(cleanup.Metric(t, "plimsoll_cleanup_objects_total", `result="deleted"`)) }
	var latest time.Duration
	for range ttlProbes {
		latest = max(latest, b.ttlDelay(t))
	}
	for deleted() < count {
		if time.Since(began) > harness.Patience+time.Duration(count)*podPatience {
			t.Fatalf("only %d Pods were deleted", deleted())
		}
		time.Sleep(time.Second)
	}
	if left := b.countPods(t, crowdSelector); left > 0 {
		t.Fatalf("%d Pods are left", left)
	}
	b.report.printf("  done after %s, with %.1f s of CPU\n", time.Since(began).Round(time.Second), cleanup.Metric(t, "process_cpu_seconds_total"))
	b.report.atMost(name+": TTL deadline until deletion, slowest", latest.Seconds(), ttlSeconds, "s")
	b.report.atMost(name+": store peak", peakMiB(t, store.Pid()), storeMiB, "MiB")
	b.report.atMost(name+": cleanup peak", peakMiB(t, cleanup.Pid()), cleanupMiB, "MiB")
}

func (b *bench) ttlDelay(t harness.T) time.Duration {
	const ttl = 3 * time.Second
	ref := refTo("", "configmaps", b.namespaceOf(0), "ttl-probe")
	var created metav1.PartialObjectMetadata
	object := fmt.Appendf(nil, `{"metadata": {"name": %q, "labels": {"cleanup.kyverno.io/ttl": %q}}}`, ref.Name, ttl)
	harness.Check(t, b.cluster.Client.Create(context.Background(), ref, object, &created))
	harness.Eventually(t, "a TTL to take effect", func() error {
		if err := b.cluster.Client.Get(context.Background(), ref, nil); !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s is not gone (%w)", ref.Name, err)
		}
		return nil
	})
	return time.Since(created.CreationTimestamp.Add(ttl))
}

func (b *bench) countPods(t harness.T, selector string) (count int) {
	options := metav1.ListOptions{LabelSelector: selector}
	harness.Check(t, b.cluster.Client.Scan(context.Background(), refTo("", "pods", "", ""), options, true, func([]byte) error {
		count++
		return nil
	}))
	return count
}

// restorePods puts back those of the crowd's Pods that are gone.
func (b *bench) restorePods(t harness.T) {
	inParallel(t, crowdWriters, b.report.Pods, func(ctx context.Context, i int) error {
		err := b.cluster.Client.Create(ctx, refTo("", "pods", b.namespaceOf(i), ""), []byte(podJSON(i, "", false)), nil)
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
}

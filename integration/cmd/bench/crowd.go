package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	crowdNamespaces = 1000
	crowdPods       = 10000
	crowdWriters    = 16
	crowdSelector   = "app=web"
)

// population is one kind of object in the crowd, which is all that the benchmark fills the cluster with. count is for scale 1.
type population struct {
	group, resource string
	count           int
	object          func(i int) string
}

func crowd() []population {
	return []population{
		{"", "namespaces", crowdNamespaces, func(i int) string {
			return fmt.Sprintf(`{"metadata": {"name": "team-%d", "labels": {"tier": "tenant", "team": "t%[1]d"}}}`, i)
		}},
		{"", "pods", crowdPods, func(i int) string { return podJSON(i, "", false) }},
		{"", "secrets", 5000, func(i int) string {
			return fmt.Sprintf(`{"metadata": {"name": "secret-%d"}, "data": {"blob": %q}}`, i, randomBase64(20<<10))
		}},
		{"", "configmaps", 5000, func(i int) string {
			return fmt.Sprintf(`{"metadata": {"name": "config-%d"}, "data": {"mode": "open", "blob": %q}}`, i, randomBase64(3<<10))
		}},
		{"rbac.authorization.k8s.io", "rolebindings", 5000, func(i int) string {
			return fmt.Sprintf(`{"metadata": {"name": "binding-%d"}, "subjects": [{"kind": "User", "name": "user-%[1]d"}],
				"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"}}`, i)
		}},
	}
}

// refTo names an object of a v1 API, or without a name a collection.
func refTo(group, resource, namespace, name string) kube.Ref {
	return kube.Ref{Resource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}, Namespace: namespace, Name: name}
}

// randomBase64 encodes n bytes, which makes 4n/3 characters.
func randomBase64(n int) string {
	data := make([]byte, n)
	_, _ = rand.Read(data) // It never fails.
	return base64.StdEncoding.EncodeToString(data)
}

func (o options) scaled(count int) int { return max(1, int(float64(count)*o.scale+0.5)) }

// namespaceOf spreads objects evenly over the crowd's namespaces.
func (o options) namespaceOf(i int) string {
	return fmt.Sprintf("team-%d", i%o.scaled(crowdNamespaces))
}

// createCrowd fills the cluster from one share of the crowd to another. All the Namespaces come with the first.
func (b *bench) createCrowd(t harness.T, from, to float64) {
	began := time.Now()
	b.report.Pods = int(to * float64(b.scaled(crowdPods)))
	b.report.printf("Crowd at scale %g:", b.scale)
	for _, p := range crowd() {
		count := b.scaled(p.count)
		first, end := int(from*float64(count)), int(to*float64(count))
		if p.resource == "namespaces" {
			first, end = int(math.Ceil(from))*count, count
		}
		inParallel(t, crowdWriters, end-first, func(ctx context.Context, n int) error {
			i := first + n
			ref := refTo(p.group, p.resource, "", "")
			if p.resource != "namespaces" {
				ref.Namespace = b.namespaceOf(i)
			}
			return b.cluster.Client.Create(ctx, ref, []byte(p.object(i)), nil)
		})
		b.report.printf(" %d %s,", end, p.resource)
	}
	b.report.printf(" created in %s\n", time.Since(began).Round(time.Second))
}

// createTemporary creates objects, and deletes them when the workload ends.
func (b *bench) createTemporary(t harness.T, workers, count int, ref func(i int) kube.Ref, object func(i int) string) {
	inParallel(t, workers, count, func(ctx context.Context, i int) error {
		return b.cluster.Client.Create(ctx, ref(i), []byte(object(i)), nil)
	})
	t.Cleanup(func() {
		inParallel(t, workers, count, func(ctx context.Context, i int) error {
			return b.cluster.Client.Delete(ctx, ref(i), metav1.DeleteOptions{})
		})
	})
}

func inParallel(t harness.T, workers, count int, do func(ctx context.Context, i int) error) {
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(workers)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	harness.Check(t, group.Wait())
}

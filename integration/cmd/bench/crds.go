package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	fewerCRDs, moreCRDs = 600, 1200
	crdGroups           = 30
	idleRequests        = 400
	fewerCRDsStoreMiB   = 40
	moreCRDsStoreMiB    = 96
	afterRestart        = 30 * time.Second
	// builtinKinds is fewer than a cluster has without the CRDs, and more than a service follows by name.
	builtinKinds    = 50
	watchesPatience = 10 * time.Minute

	administrators = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: bench-administrators},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: Group, name: "system:serviceaccounts:plimsoll"}]}`
	wildcardPolicy = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: every-kind}, spec: {rules: [{name: not-marked,
  match: {any: [{resources: {kinds: ["*"]}}]},
  validate: {failureAction: Audit, message: It is marked., pattern: {metadata: {=(labels): {X(marked): "null"}}}}}]}}`
)

// crdBench is every service, on a cluster of its own.
type crdBench struct {
	*bench
	running map[string]*harness.Service
	crds    int
}

// manyCRDs measures what kinds cost that have no objects.
func (b *bench) manyCRDs(t harness.T) {
	if b.baseline {
		return
	}
	own := *b
	own.scale = min(b.scale, 1)
	own.cluster = b.env.NewCluster(t, harness.ClusterOptions{})
	own.cluster.Apply(t, administrators)
	own.cluster.Apply(t, strings.Join(b.patternSet(t), "\n"))
	c := &crdBench{bench: &own}

	var without map[string]float64
	harness.Check(t, scoped(func(t harness.T) {
		c.startAll(t)
		c.awaitWatches(t, "cleanup")
		without = c.peaks(t)
	}))
	c.addCRDs(t, own.scaled(fewerCRDs))
	c.startAll(t)
	c.idle(t, without)
	c.addCRDs(t, own.scaled(moreCRDs))
	c.wildcard(t, without)
}

func (c *crdBench) idle(t harness.T, without map[string]float64) {
	name := fmt.Sprintf("%d CRDs", c.crds)
	c.report.printf("\n%s: the pattern set, and every service as an administrator\n", name)
	c.awaitWatches(t, "cleanup")
	began := time.Now()
	time.Sleep(time.Minute)
	c.report.atMost(name+": API requests in an idle minute", c.countRequests(t, "an idle minute", began, time.Minute), idleRequests, "requests")
	c.report.atMost(name+": the first TTL of a kind, until deletion", c.firstTTL(t, c.crds-1).Seconds(), ttlSeconds, "s")
	c.reportSizes(t, name, c.peaks(t), without, fewerCRDsStoreMiB)
}

func (c *crdBench) wildcard(t harness.T, without map[string]float64) {
	name := fmt.Sprintf("%d CRDs and a wildcard", c.crds)
	c.report.printf("\n%s, through a restart of the store\n", name)
	c.cluster.MustKubectl(t, wildcardPolicy, "create", "--filename=-")
	c.awaitWatches(t, "cleanup", "background")
	store := c.running["store"]
	before := peakMiB(t, store.Pid())

	// Its TTL runs out while the store is opening its watches again.
	due := c.createThing(t, c.crds-2, "waiting", `"cleanup.kyverno.io/ttl": "6s"`).CreationTimestamp.Add(6 * time.Second)
	c.running["cleanup"].Await(t, "cleanup to see the TTL", func() error {
		return atLeast(c.running["cleanup"].Metric(t, "plimsoll_cleanup_ttl_tracked_objects"), 1)
	})
	store.Kill(t)
	began := time.Now()
	store.Start(t)
	c.awaitGone(t, thingRef(c.crds-2, "waiting"))
	c.report.atMost(name+": a TTL across the restart, until deletion", time.Since(due).Seconds(), ttlSeconds, "s")
	time.Sleep(time.Until(began.Add(afterRestart)))
	c.awaitWatches(t, "cleanup", "background")
	c.report.printf("  every watch was open again within %s\n", time.Since(began).Round(time.Second))
	c.countRequests(t, "the 30 s after the restart", began, afterRestart)

	c.report.atMost(name+": the first TTL of a kind, until deletion", c.firstTTL(t, c.crds-1).Seconds(), ttlSeconds, "s")
	c.awaitFailure(t, c.createThing(t, c.crds-3, "marked", `"marked": "yes"`))
	peaks := c.peaks(t)
	peaks["store"] = max(peaks["store"], before)
	c.reportSizes(t, name, peaks, without, moreCRDsStoreMiB)
}

func (c *crdBench) startAll(t harness.T) {
	store := c.env.StartStore(t, c.cluster)
	c.running = map[string]*harness.Service{
		"store":         store,
		"admission":     c.env.LaunchAdmission(t, c.cluster, []*harness.Service{store}),
		"cleanup":       c.env.LaunchCleanup(t, c.cluster, store),
		"cert-injector": c.env.LaunchCertInjector(t, c.cluster, store.Addr),
		"decryption":    c.env.LaunchDecryption(t, c.cluster, store, nil),
		"background":    c.env.StartBackground(t, c.cluster, store),
	}
	for _, service := range c.running {
		service.WaitReady(t)
	}
	// A service that is stopped gives up its Lease, so the next need not wait for it.
	running := c.running
	t.Cleanup(func() {
		for _, name := range slices.Backward(services()) {
			running[name].Stop(t)
		}
	})
}

func thingGroup(i int) string { return fmt.Sprintf("g%d.bench.example", i%crdGroups) }

func thingRef(i int, name string) kube.Ref {
	return refTo(thingGroup(i), fmt.Sprintf("thing%ds", i), "default", name)
}

// addCRDs brings their number up to total, which is at least three.
func (c *crdBench) addCRDs(t harness.T, total int) {
	first := c.crds
	c.crds = max(total, first+3)
	inParallel(t, crdWriters, c.crds-first, func(ctx context.Context, n int) error {
		i := first + n
		return c.cluster.Client.Create(ctx, refTo("apiextensions.k8s.io", "customresourcedefinitions", "", ""), fmt.Appendf(nil,
			`{"metadata": {"name": "thing%[1]ds.%[2]s"}, "spec": {"group": %[2]q, "scope": "Namespaced", "names": {"plural": "thing%[1]ds", "kind": "Thing%[1]d"},
			"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`, i, thingGroup(i)), nil)
	})
}

func atLeast(got, want float64) error {
	if got < want {
		return fmt.Errorf("there are %.0f of %.0f", got, want)
	}
	return nil
}

// awaitWatches waits until each service follows every CRD, and nothing is left to sync or scan.
func (c *crdBench) awaitWatches(t harness.T, followers ...string) {
	store := c.running["store"]
	settled := func() bool {
		for _, service := range followers {
			if store.Metric(t, "plimsoll_store_subscriptions", `service="`+service+`"`, `state="ready"`) < float64(c.crds+builtinKinds) {
				return false
			}
		}
		return store.Metric(t, "plimsoll_store_subscriptions", `state="syncing"`) == 0 && c.running["background"].Metric(t, "plimsoll_background_pending_scans") == 0
	}
	store.WaitReady(t)
	for began := time.Now(); !settled(); time.Sleep(time.Second) {
		if time.Since(began) > watchesPatience {
			t.Fatalf("%v do not follow all %d CRDs", followers, c.crds)
		}
	}
}

// countRequests prints what Plimsoll asked of the API server in a span of time, and returns how many requests that was.
func (c *crdBench) countRequests(t harness.T, when string, began time.Time, span time.Duration) float64 {
	seen, counts := map[string]bool{}, map[string]int{}
	for _, event := range c.cluster.Audit(t, began) {
		if seen[event.AuditID] || !strings.HasPrefix(event.User.Username, harness.ServiceUser("")) || event.Received.After(began.Add(span)) {
			continue
		}
		seen[event.AuditID] = true
		switch resource := event.ObjectRef.Resource; {
		case resource == "":
			counts["discovery"]++
		case resource == "leases" && event.Verb != "watch":
			counts["Leases"]++
		case strings.HasSuffix(resource, "reviews"):
			counts["access reviews"]++
		default:
			counts[event.Verb]++
		}
	}
	c.report.printf("  %d API requests in %s:", len(seen), when)
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		c.report.printf(" %s %d;", kind, counts[kind])
	}
	c.report.printf("\n")
	if counts["discovery"] == 0 {
		t.Fatalf("the audit log lacks the store's requests")
	}
	return float64(len(seen))
}

func (c *crdBench) createThing(t harness.T, i int, name, label string) (created metav1.PartialObjectMetadata) {
	harness.Check(t, c.cluster.Client.Create(context.Background(), thingRef(i, name), fmt.Appendf(nil,
		`{"apiVersion": "%s/v1", "kind": "Thing%d", "metadata": {"name": %q, "labels": {%s}}}`, thingGroup(i), i, name, label), &created))
	return created
}

// firstTTL returns how late the first object of a kind is deleted.
func (c *crdBench) firstTTL(t harness.T, i int) time.Duration {
	due := c.createThing(t, i, "brief", `"cleanup.kyverno.io/ttl": "2s"`).CreationTimestamp.Add(2 * time.Second)
	c.awaitGone(t, thingRef(i, "brief"))
	return time.Since(due)
}

func (c *crdBench) awaitGone(t harness.T, ref kube.Ref) {
	harness.Eventually(t, "a TTL to take effect", func() error {
		if err := c.cluster.Client.Get(context.Background(), ref, nil); !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s is not gone (%w)", ref.Name, err)
		}
		return nil
	})
}

// awaitFailure requires a report in which the wildcard's rule fails for an object.
func (c *crdBench) awaitFailure(t harness.T, object metav1.PartialObjectMetadata) {
	ref := policyReports()
	ref.Namespace, ref.Name = object.Namespace, string(object.UID)
	harness.Eventually(t, "a report on the first object of a kind", func() error {
		var report struct {
			Summary map[string]float64 `json:"summary"`
		}
		return cmp.Or(c.cluster.Client.Get(context.Background(), ref, &report), atLeast(report.Summary["fail"], 1))
	})
}

func (c *crdBench) peaks(t harness.T) map[string]float64 {
	peaks := map[string]float64{}
	for name, service := range c.running {
		peaks[name] = peakMiB(t, service.Pid())
	}
	return peaks
}

// reportSizes holds the store to its target, and each other service to half of its limit in the chart.
// The names keep these peaks out of the sum for ordinary load.
func (c *crdBench) reportSizes(t harness.T, name string, peaks, without map[string]float64, storeLimit float64) {
	containers := c.chartContainers(t)
	c.report.printf("  %-14s %9s %13s %19s\n", "service", "peak MiB", "without CRDs", "for each thousand")
	for _, service := range services() {
		c.report.printf("  %-14s %9.1f %13.1f %19.1f\n", service, peaks[service], without[service], 1000*(peaks[service]-without[service])/float64(c.crds))
		limit := memoryLimitMiB(containers[service]) / 2
		if service == "store" {
			limit = storeLimit
		}
		c.report.atMost(name+": peak of "+service, peaks[service], limit, "MiB")
	}
}
